import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dhmd_dask.errors import InputError
from dhmd_dask.io import open_survey

PLAIN = "time,north,Süd\n2024-01-01,1.5,-2\n2024-01-02,,1234.25\n2024-01-03,0.125,3\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
VALUES = [[1.5, -2], [np.nan, 1234.25], [0.125, 3]]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return open_survey(tmp_path / "a.csv", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        EUROPEAN,
        PLAIN.replace(",", "\t"),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "sep=;\n" + EUROPEAN,
        "Readings\n\n" + PLAIN + "\n,,\n",
        "Readings, January;;\n;;\n" + EUROPEAN,
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",,", ",#N/A,").replace("-2\n", "−2e0\n"),
        PLAIN.replace("1234.25", '"1,234.25"'),
        EUROPEAN.replace("1234,25", "1.234,25"),
        EUROPEAN.replace("1234,25", "1\u202f234,25"),
        '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_ways_to_save_one_table(read, content):
    survey = read(content)
    assert_array_equal(survey.values, VALUES)
    assert list(survey.layout.coords["feature"]) == ["north", "Süd"]
    assert survey.layout.coords["time"][2] == np.datetime64("2024-01-03")


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1.234;2\n5;7.500\n", "'1.234' in line 2", {"decimal": ","}, [[1234, 2], [5, 7500]]),
        ("a;b\n1,234;2\n5;7\n", "--decimal", {"decimal": ","}, [[1.234, 2], [5, 7]]),
        ("4,5\n1,9\n7,2\n", "--header", {"header": True}, [[1, 9], [7, 2]]),
        ("4,5\n1,9\n7,2\n", "--header", {"header": False}, [[4, 5], [1, 9], [7, 2]]),
        ("x,5,1\ny,1,9\n", "--header", {"header": False}, [[5, 1], [1, 9]]),
        (
            "t,a,b\n1,4,5\n2,1,9\n3,7,2\n",
            "'t'.*--labels",
            {"labels": "t"},
            [[4, 5], [1, 9], [7, 2]],
        ),
        ("t,a\n1,4\n2,1\n3,7\n", "--labels", {"labels": []}, [[1, 4], [2, 1], [3, 7]]),
        ("tag,a,b\nx,4,5\n12,1,9\n", "'x' in line 2", {"labels": ["tag"]}, [[4, 5], [1, 9]]),
    ],
)
def test_doubt_is_refused_until_an_option_settles_it(read, content, message, options, expected):
    with pytest.raises(InputError, match=message):
        read(content)
    assert_array_equal(read(content, **options).values, expected)


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (",a,b\n0,4,5\n1,1,9\n", {"sample": [0, 1]}),
        ("Year,a,b\n1999,4,5\n2000,1,9\n", {"Year": [1999, 2000]}),
        ("when,500,501\n01/02/2024,4,5\n02/02/2024,1,9\n", {"when": ["01/02/2024", "02/02/2024"]}),
        ("a,site,b\n4,Oslo,5\n1,Rome,9\n", {"site": ["Oslo", "Rome"]}),
    ],
)
def test_times_and_names_label_the_rows(read, content, labels):
    survey = read(content)
    assert_array_equal(survey.values, [[4, 5], [1, 9]])
    assert {name: survey.layout.coords[name].values.tolist() for name in labels} == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "Total,1.625,1235.25\n", "line 5.*totals"),
        (PLAIN + "2024-01-04,1\n", "line 5.*2 cells"),
        (PLAIN.replace("1.5", "1,5"), "line 2.*4 cells"),
        (PLAIN.replace("1.5", "#DIV/0!"), "'#DIV/0!' in line 2, column 2"),
        (PLAIN.replace("Süd\n", "Süd\n,ppm,ppm\n"), "'ppm' in line 2"),
        (EUROPEAN.replace("1,5", "1.5"), "'1.5' in line 2.*decimal mark ','"),
        ("a,b,c\n5%,1,2\n7%,3,1\n", "'5%' in line 2"),
        (PLAIN.replace("Süd\n", "Süd\nUTC,-,-\n"), "line 2.*like units"),
        (PLAIN + "Source: our network,,\n", "line 5.*or a note"),
        (PLAIN.replace("Süd", "north"), "two columns named 'north'"),
        (PLAIN.encode("cp1252"), "UTF-8"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (PLAIN.replace("1.5", "1\0"), "UTF-8"),
        ("", "no columns"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
