"""A real Kubernetes control plane on loopback, with the Dask operator and no node."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OPERATOR = ROOT / ".venv" / "operator"
LEAST_VALUES = {"image": "dhmd:1", "input": "s3://a/in.zarr", "output": "s3://a/out.zarr"}


def require(*programs):
    if absent := [Path(name).name for name in programs if not shutil.which(name)]:
        pytest.skip(f"no {', '.join(absent)}; run make test-extras")


@dataclass(frozen=True)
class Tools:
    """helm and kubectl, which see nothing of the user's own configuration."""

    home: Path

    @property
    def env(self):
        config = str(self.home / "kubeconfig")
        return {"PATH": os.environ["PATH"], "HOME": str(self.home), "KUBECONFIG": config}

    def run(self, *words, given=None):
        options = {"capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(words, input=given, env=self.env, **options)

    def helm(self, verb, name, values, *options):
        chart, given = ROOT / "deploy" / "chart", json.dumps(LEAST_VALUES | values)
        return self.run("helm", verb, name, chart, "--values=-", *options, given=given)

    def kubectl(self, line):
        done = self.run("kubectl", *line.split())
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, line):
        return json.loads(self.kubectl(f"get {line} --output=json"))


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    require("helm")
    return Tools(tmp_path_factory.mktemp("kubernetes"))


@pytest.fixture(scope="module")
def kubernetes(tools, make_certificate, free_port, wait_until):
    """Each server's log is in `tools.home`."""
    kopf = str(OPERATOR / "bin" / "kopf")
    require("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", kopf)
    certificate, key = make_certificate()
    token, port = secrets.token_hex(), free_port()
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (tools.home / "kubeconfig").write_text(json.dumps(config))
    (tools.home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")

    with ExitStack() as stack:

        def serve(program, options):
            log = stack.enter_context((tools.home / f"{Path(program).name}.log").open("w"))
            where = {"cwd": tools.home, "env": tools.env, "stdout": log, "stderr": log}
            process = subprocess.Popen([program, *options.split()], **where)
            stack.enter_context(process)
            stack.callback(process.kill)

        serve(
            "etcd",
            f"""--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}
            --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
            --initial-cluster=default={peers}""",
        )
        serve(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={port} --endpoint-reconciler-type=none --authorization-mode=RBAC
            --tls-cert-file={certificate} --tls-private-key-file={key} --token-auth-file=tokens.csv
            --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer={server["server"]}
            --service-account-key-file={certificate} --service-account-signing-key-file={key}""",
        )
        wait_until(lambda: not tools.run("kubectl", "get", "--raw=/readyz").returncode, pause=0.3)
        (definitions,) = OPERATOR.glob("lib/*/site-packages/dask_kubernetes/operator/**/crds")
        tools.kubectl(f"apply --server-side --filename={definitions}")
        tools.kubectl("wait --for=condition=Established customresourcedefinitions --all")
        serve(
            "kube-controller-manager",
            """--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
            --controllers=deployment,replicaset,garbagecollector,serviceaccount""",
        )
        serve(kopf, "run --module=dask_kubernetes.operator.controller -A --standalone")
        yield tools
