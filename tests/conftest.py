import http.server
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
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


class _WebHandler(http.server.BaseHTTPRequestHandler):
    """Serves byte ranges of files, with no ETag and no time, like a bare download script."""

    def do_GET(self):
        server, path = self.server, self.server.folder / self.path.partition("?")[0][1:]
        if status := server.failure(self) or (None if path.is_file() else 404):
            return self.send_error(status)
        content = path.read_bytes()
        span = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        content = content[int(span[1]) : int(span[2]) + 1] if span else content
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            server.sent += len(content)
            with suppress(OSError):
                self.wfile.write(content)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        """Standard error is for the command under test."""


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A server of the test's folder at `url`. Set `failure` to give a status for a request."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # No pause between retries, here or in a command's own process.
    monkeypatch.setitem(fsspec.config.conf, "http", {"retry_wait": 0})
    monkeypatch.setenv("FSSPEC_HTTP", '{"retry_wait": 0}')
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _WebHandler) as server:
        server.folder, server.url = tmp_path, f"http://127.0.0.1:{server.server_port}"
        server.failure, server.ranges, server.sent = lambda request: None, True, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
