import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

import fsspec
import psutil
import pytest

from dhmd_dask.cli import main

# Or the commands under test would run on the cluster of whoever runs the tests.
os.environ.pop("DASK_SCHEDULER_ADDRESS", None)


@pytest.fixture
def dhmd(tmp_path, monkeypatch, capsys):
    """Run a command in this process, from an empty folder. Gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


@pytest.fixture
def dhmd_process(tmp_path):
    """The same in a process of its own, where whatever the workers print is caught too."""

    def run(line):
        command = [sys.executable, "-m", "dhmd_dask", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def start(tmp_path):
    """Start a list of words, or `python -m LINE`, in a process group that ends with the test."""
    started = []

    def start(line, output=subprocess.PIPE, env=None):
        command = [sys.executable, "-m", *line.split()] if isinstance(line, str) else line
        options = {"stdout": output, "stderr": output, "text": True, "start_new_session": True}
        started.append(psutil.Popen(command, cwd=tmp_path, env=env, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture(scope="session")
def wait_until():
    """Gives what the condition gave."""

    def wait(condition, seconds=90, pause=0.002):
        deadline = time.monotonic() + seconds
        while not (outcome := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(pause)
        return outcome

    return wait


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def make_certificate(tmp_path_factory):
    """Gives the paths of a new self-signed certificate for loopback, and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("no openssl")

    def make():
        folder = tmp_path_factory.mktemp("tls")
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
            "-keyout tls.key -out tls.crt -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        return folder / "tls.crt", folder / "tls.key"

    return make


@pytest.fixture(scope="module")
def s3(tmp_path_factory, free_port, wait_until):
    """A MinIO server, with the `AWS_` variables set for it."""
    if not shutil.which("minio"):
        pytest.skip("no minio; run make test-extras")
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    settings = {
        **dict.fromkeys(["MINIO_ROOT_USER", "AWS_ACCESS_KEY_ID"], "testkey"),
        **dict.fromkeys(["MINIO_ROOT_PASSWORD", "AWS_SECRET_ACCESS_KEY"], "testsecret123"),
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
    }

    def is_ready():
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/minio/health/cluster"):
            return True

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        command = f"minio server data --address {address} --certs-dir certs --quiet".split()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(is_ready, pause=0.05)
                yield fsspec.filesystem("s3", use_listings_cache=False)
            finally:
                server.kill()
                # A cached client would carry this endpoint over to the next module's server.
                fsspec.get_filesystem_class("s3").clear_instance_cache()
