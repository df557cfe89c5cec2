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
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("1.5", "\u00a01.5" + "0" * 40),
        PLAIN.replace("2024-01-02", '"2024-01-02"'),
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
        (PLAIN.replace("1.5", "0 123.5"), "'0 123.5' in line 2"),
        ('site,a,b\n"x"",y\n\nz",1,2\nw,3,?\n', r"'\?' in line 5, column 3"),
        ("", "no columns"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_quoted_labels_keep_delimiters_quotes_and_line_breaks(read):
    survey = read('site,a,b\n"x,y",4,5\n"say ""a"",\nb",1,9\n5" pipe,7,2\n')
    assert_array_equal(survey.values, [[4, 5], [1, 9], [7, 2]])
    assert list(survey.layout.coords["site"].values) == ["x,y", 'say "a",\nb', '5" pipe']


@pytest.fixture
def varied():
    """The cells of a table with floats of every size, gaps, and a label among them."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 6)) * 10.0 ** rng.choice([-300, -5, 0, 3, 12, 300], (200, 6))
    values[rng.random(values.shape) < 0.1] = values[50:90] = np.nan
    rows = [[*map(repr, row[:2]), "Süd", *map(repr, row[2:])] for row in values.tolist()]
    return values, [list("abcdefg"), *rows]


@pytest.mark.parametrize(("delimiter", "mark"), [",.", ";,"])
def test_each_number_is_the_nearest_float(read, varied, delimiter, mark):
    values, rows = varied
    survey = read("\n".join(map(delimiter.join, rows)).replace(".", mark))
    assert_array_equal(survey.values, values)
    assert list(survey.layout.coords["c"].values) == ["Süd"] * len(values)


@pytest.mark.parametrize("position", [3, 8, 17, 31, 32, 39])
def test_one_wrong_letter_is_found_anywhere_in_a_long_cell(read, varied, position):
    _, rows = varied
    rows[149][4] = rows[150][3] = rows[151][4] = "1" * 40
    rows[150][4] = "1" * position + "x" + "1" * (39 - position)
    with pytest.raises(InputError, match="line 151, column 5"):
        read("\n".join(map(",".join, rows)))


def test_identifiers_and_odd_names_are_kept_as_written(read):
    survey = read("id,name,[OIII],b\n007,NA,4,5\n12345678901234567891,-,1,9\n")
    assert list(survey.layout.coords["feature"].values) == ["[OIII]", "b"]
    assert list(survey.layout.coords["id"].values) == ["007", "12345678901234567891"]
    assert list(survey.layout.coords["name"].values) == ["NA", "-"]


def test_column_of_gaps_stays_and_an_empty_one_goes(read):
    assert_array_equal(
        read("4,nan,5,\n1,nan,9,\n", header=False).values, [[4, np.nan, 5], [1, np.nan, 9]]
    )


def test_numbers_beyond_the_range_of_floats(read):
    values = read("a,b\n1e999,-Infinity\n1e-999,+INF\n").values
    assert_array_equal(values, [[np.inf, -np.inf], [0, np.inf]])


def test_lines_may_be_very_long(read):
    values = np.random.default_rng(0).random((2, 8000))
    rows = [[f"x{column}" for column in range(8000)], *values.tolist()]
    assert_array_equal(read("\n".join(",".join(map(str, row)) for row in rows)).values, values)
