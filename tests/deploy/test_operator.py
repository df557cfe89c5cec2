"""The chart is installed for real. With no node, its Pods' commands run as local processes."""

import base64
import json
import math
import os
import random
import re
import sys
import urllib.request
from pathlib import Path

import dask.array as da
import pytest
import xarray as xr
from dask.utils import parse_bytes
from distributed import Client

from dhmd_dask.simulate import simulate

CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
LONGEST_NAME = "n" * 53
INPUT = """s3://bucket/it's a "store" $(HOME) $$ `date`.zarr"""
OUTPUT = "s3://bucket/$(POD_CORES) ; é.zarr"
VARIABLE = "flux $(AWS_SECRET_ACCESS_KEY)"


@pytest.fixture(scope="module")
def installed(kubernetes, s3, wait_until):
    """Two releases, in a namespace that admits only Pods of the restricted standard."""
    keys = [f"--from-literal={name}={os.environ[name]}" for name in CREDENTIALS]
    kubernetes.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted")
    kubernetes.kubectl(f"create secret generic keys {' '.join(keys)}")
    kubernetes.kubectl("create serviceaccount reader")
    wait_until(lambda: "default" in kubernetes.kubectl("get serviceaccounts"), pause=0.3)
    releases = {
        "survey": {
            "input": INPUT,
            "output": OUTPUT,
            "args": ["--var", VARIABLE, "--min-workers", "2"],
            "workers": {"replicas": 2, "cpu": 2, "memory": "1.5Gi"},
            "runner": {"cpu": "500m"},
            "storage": {"secret": "keys"},
            "env": {
                "AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"],
                "AWS_EC2_METADATA_DISABLED": "true",
                "DASK_DHMD__IN_MEMORY_ENTRIES": "1000",
                "DASK_DHMD__PILOT_ENTRIES": "30000",
                "NOTE": "$(HOME)",
            },
        },
        LONGEST_NAME: {
            "command": "fit",
            "input": "/data/in.nc",
            "output": "/data/model",
            "imagePullSecrets": ["registry"],
            "storage": {"serviceAccount": "reader", "claim": "scratch"},
            "autoscaling": {"enabled": True, "maximum": 3},
            "workers": {"nodeSelector": {"pool": "spot"}, "tolerations": [{"operator": "Exists"}]},
        },
    }
    for name, values in releases.items():
        done = kubernetes.helm("install", name, values)
        assert (done.returncode, done.stderr) == (0, "")
    wait_until(lambda: len(kubernetes.get("pods")["items"]) == 4 + 5, pause=0.5)
    return kubernetes


def parts(kubernetes, kind, release, component=None):
    selector = f"dask.org/cluster-name={release}"
    selector += f",dask.org/component={component}" if component else ""
    return kubernetes.get(f"{kind} --selector={selector}")["items"]


def selects(labels, pod):
    return labels.items() <= pod["metadata"]["labels"].items()


def test_operator_makes_the_deployments_and_the_runner(installed):
    workers = parts(installed, "deployments", "survey", "worker")
    assert len(workers) == 2
    for worker in workers:
        (container,) = worker["spec"]["template"]["spec"]["containers"]
        size = {"cpu": "2", "memory": "1536Mi"}
        assert container["resources"] == {"requests": size, "limits": size}
    assert len(parts(installed, "deployments", "survey", "scheduler")) == 1
    runner = installed.get("pod survey-runner")
    assert runner["spec"]["restartPolicy"] == "OnFailure"
    assert runner["spec"]["activeDeadlineSeconds"] == 86400
    assert runner["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"


def test_nothing_is_exposed(installed):
    assert installed.get("service survey-scheduler")["spec"]["type"] == "ClusterIP"
    pods, policy = installed.get("pods")["items"], installed.get("networkpolicy survey")["spec"]
    ours = [pod for pod in pods if selects(policy["podSelector"]["matchLabels"], pod)]
    assert ours == parts(installed, "pods", "survey")
    from_job, from_operator = policy["ingress"]
    assert from_job["from"] == [{"podSelector": policy["podSelector"]}]
    assert [port["port"] for port in from_operator["ports"]] == ["http-dashboard"]
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps(pods)


def test_autoscaling_service_account_and_claim(installed):
    autoscaler = installed.get(f"daskautoscaler {LONGEST_NAME}")["spec"]
    assert autoscaler == {"cluster": LONGEST_NAME, "minimum": 1, "maximum": 3}
    workers = parts(installed, "pods", LONGEST_NAME, "worker")
    assert [pod["spec"]["nodeSelector"] for pod in workers] == [{"pool": "spot"}] * 3
    assert installed.get(f"service {LONGEST_NAME}-scheduler")["spec"]["type"] == "ClusterIP"
    for pod in parts(installed, "pods", LONGEST_NAME):
        assert pod["spec"]["serviceAccountName"] == "reader"
        assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
        claim = {"name": "data", "persistentVolumeClaim": {"claimName": "scratch"}}
        assert pod["spec"]["volumes"] == [{"name": "scratch", "emptyDir": {}}, claim]


def as_a_node_would(kubernetes, pod, address, elsewhere):
    """The words and variables of a Pod's process. `elsewhere` maps its paths and hosts to ours."""
    (container,) = pod["spec"]["containers"]
    limits = container["resources"]["limits"]
    cores = float(limits["cpu"].replace("m", "e-3"))
    fields = {
        "limits.cpu": math.ceil(cores),
        "limits.memory": parse_bytes(limits["memory"]),
        "status.podIP": address,
    }
    env = {"PATH": str(Path(sys.executable).parent), "PYTHONUNBUFFERED": "1"}  # The image's.

    def expand(text):
        for theirs, ours in elsewhere.items():
            text = text.replace(theirs, ours)
        return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)

    for source in container["envFrom"]:
        secret = kubernetes.get(f"secret {source['secretRef']['name']}")["data"]
        env |= {name: base64.b64decode(value).decode() for name, value in secret.items()}
    for variable in container["env"]:
        if "valueFrom" in variable:
            (field,) = variable["valueFrom"].values()
            env[variable["name"]] = str(fields[field.get("resource") or field["fieldPath"]])
        else:
            env[variable["name"]] = expand(variable["value"])
    return [expand(word) for word in container["command"] + container["args"]], env


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has many loopback addresses")
def test_pods_denoise_a_store_though_the_runner_is_killed(
    installed, s3, start, tmp_path, wait_until
):
    truth = simulate(4000, 150, strengths=(30, 10), chunks=(500, 150))
    gaps = da.random.default_rng(0).random((4000, 150), chunks=(500, 150)) < 0.02
    data = truth["data"].where(~xr.DataArray(gaps, dims=truth["data"].dims))
    xr.Dataset({VARIABLE: data, "decoy": -data}).to_zarr(tmp_path / "in.zarr", zarr_format=2)
    s3.mkdir("bucket")
    s3.put(str(tmp_path / "in.zarr"), INPUT, recursive=True)

    # The chart's ports are fixed, so the scheduler gets a loopback address of its own.
    address, message = f"127.1.{random.randrange(256)}.2", tmp_path / "termination-log"
    (scheduler,) = parts(installed, "pods", "survey", "scheduler")
    assert selects(installed.get("service survey-scheduler")["spec"]["selector"], scheduler)
    runner, workers = (
        installed.get("pod survey-runner"),
        parts(installed, "pods", "survey", "worker"),
    )
    elsewhere = {
        "/tmp": str(tmp_path),
        runner["spec"]["containers"][0]["terminationMessagePath"]: str(message),
        "survey-scheduler.default.svc.cluster.local": address,
    }

    with (tmp_path / "log").open("a") as log:

        def run(pod):
            words, env = as_a_node_would(installed, pod, address, elsewhere)
            return start(words, log, env)

        # Pods start in any order.
        first, *_ = map(run, [runner, *workers, scheduler])
        record = f"{OUTPUT}.dhmd-unfinished/000-pilot.npz"
        wait_until(lambda: s3.isfile(record) or first.poll() is not None, pause=0.02)
        assert first.poll() is None, (tmp_path / "log").read_text()
        first.kill()
        assert not s3.exists(OUTPUT)
        status = run(runner).wait(timeout=120)
    printed = (tmp_path / "log").read_text()
    assert status == 0, printed
    assert "pilot: done earlier" in printed

    error = ((xr.load_dataset(OUTPUT, engine="zarr")["denoised"] - truth["signal"]) ** 2).sum()
    assert float(error) < 1.2 * (truth.attrs["least_error"] + truth.attrs["mean_error"])
    summary = json.loads(message.read_text())
    assert (summary["n_components"], summary["output"]) == (2, OUTPUT)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in printed + message.read_text()

    with Client(f"{address}:8786", set_as_default=False) as client:
        joined = client.scheduler_info()["workers"].values()
        for name, value in {"NOTE": "$(HOME)", "OPENBLAS_NUM_THREADS": "1"}.items():
            assert set(client.run(os.getenv, name).values()) == {value}
    deployments = parts(installed, "deployments", "survey", "worker")
    assert {(worker["name"], worker["nthreads"], worker["memory_limit"]) for worker in joined} == {
        (deployment["metadata"]["name"], 2, 1536 * 2**20) for deployment in deployments
    }
    # What the operator asks when it autoscales. An idle cluster wants no workers.
    with urllib.request.urlopen(f"http://{address}:8787/api/v1/adaptive_target") as answer:
        assert json.load(answer) == {"workers": 0}


def test_a_finished_runner_ends_the_job_and_frees_the_cluster(installed, wait_until):
    done = installed.helm("install", "brief", {"workers": {"replicas": 1}})
    assert done.returncode == 0, done.stderr
    wait_until(lambda: len(parts(installed, "pods", "brief")) == 3, pause=0.3)
    status = '{"status":{"phase":"Succeeded"}}'
    installed.kubectl(f"patch pod brief-runner --subresource=status --patch={status}")
    installed.kubectl("wait daskjob/brief --for=jsonpath={.status.jobStatus}=Successful")
    wait_until(lambda: not parts(installed, "deployments", "brief"), pause=0.3)
    assert [pod["metadata"]["name"] for pod in parts(installed, "pods", "brief")] == [
        "brief-runner"
    ]
