"""Values that Kubernetes or the operator would take, and then do the wrong thing with."""

import pytest
import yaml


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *(
            ({"workers": {"memory": memory}}, "memory")
            for memory in ("4GB", "4gi", "512m", "64Mi", "1.1Gi", 4096)
        ),
        ({"workers": {"replica": 8}}, "replica"),
        ({"workers": {"replicas": 0}}, "replicas"),
        ({"workers": {"cpu": 1.5}}, "cpu"),
        ({"workers": {"nodeSelector": {"pool": "big nodes"}}}, "pool"),
        ({"runner": {"cpu": "2 cores"}}, "cpu"),
        ({"autoscaling": {"minimum": 20}}, "above autoscaling.maximum"),
        ({"storage": {"secret": "My_Keys"}}, "secret"),
        *(({"image": image}, "a tag") for image in ("", "host:5000/dhmd", "dhmd:latest")),
        *(({"input": path}, "must be a URL") for path in ("", "in.zarr", "file:///data/in.zarr")),
        ({"output": "/data/../out.zarr", "storage": {"claim": "c"}}, "under /data"),
        ({"output": "s3://a/out"}, ".zarr or .nc"),
        ({"input": "s3://a/in.zarr\n"}, "input"),
        ({"input": "https://me:hush@example.org/in.nc"}, "holds a password"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "hush"}}, "use storage.secret"),
        ({"args": ["--ivar", "https://me:hush@example.org/w.nc"]}, "args[1] holds a password"),
        ({"args": ["--ivar=https://hush@example.org/w.nc"]}, "args[0] holds a password"),
        ({"input": "https://me:hush/42@example.org/in.nc"}, "holds a password"),
        *(
            ({"env": {"SETTING": value}}, "env.SETTING holds a password")
            for value in ("http://me:hush@proxy:3128", "me:hush@proxy:3128", '{"secret": "hush"}')
        ),
        *(
            ({"env": {name: "hush"}}, "use storage.secret")
            for name in ("DB_PASS", "api_key", "AZURE_STORAGE_CONNECTION_STRING")
        ),
        ({"env": {"OMP_NUM_THREADS": "8"}}, "set by the chart"),
        ({"args": ["--seed", 1000000]}, "string"),
        ({"args": ["--var flux"]}, "two items"),
        ({"args": ["--workers", "8"]}, "the chart sets"),
    ],
)
def test_bad_values_are_refused(tools, values, message):
    done = tools.helm("template", "job", values)
    assert done.returncode == 1
    assert message in done.stderr
    assert "hush" not in done.stderr


@pytest.mark.parametrize("name", ["a" * 54, "2024-survey", "survey.v2"])
def test_names_that_no_service_can_have_are_refused(tools, name):
    done = tools.helm("template", name, {})
    assert done.returncode == 1
    assert "release name" in done.stderr


def test_ports_and_at_signs_are_no_passwords(tools):
    values = {"input": "http://store:9000/run@2/in.nc", "env": {"HTTPS_PROXY": "http://proxy:3128"}}
    assert tools.helm("template", "job", values | {"args": ["s3://b/run@2"]}).returncode == 0


def test_words_that_yaml_would_read_as_something_else_stay_strings(tools):
    words = ["no", "010", "1e3", "~", "a: b # c", "{{ .Release.Name }}", "<no value>", "é\\n", ""]
    values = {"args": words, "storage": {"secret": "123"}, "networkPolicy": {"enabled": False}}
    job = yaml.safe_load(tools.helm("template", "null", values).stdout)
    (runner,) = job["spec"]["job"]["spec"]["containers"]
    assert runner["args"][-3 - len(words) : -3] == words
    assert runner["envFrom"] == [{"secretRef": {"name": "123"}}]
    assert job["metadata"]["name"] == "null"
