"""A MinIO server on loopback, which `s3://` means while it runs."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import fsspec

_KEY, _SECRET = "benchmark", "benchmark-secret"


@contextmanager
def bucket(folder: Path) -> Iterator[str]:
    program = shutil.which("minio") or shutil.which("minio", path=Path(sys.prefix, "servers/bin"))
    if program is None:
        raise FileNotFoundError("no minio; run make test-extras")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
        **dict.fromkeys(["MINIO_ROOT_USER", "AWS_ACCESS_KEY_ID"], _KEY),
        **dict.fromkeys(["MINIO_ROOT_PASSWORD", "AWS_SECRET_ACCESS_KEY"], _SECRET),
        **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    line = [program, "server", "objects", "--address", address, "--certs-dir", "certs", "--quiet"]
    with (
        patch.dict(os.environ, settings, clear=True),
        subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL) as server,
    ):
        try:
            _wait_for(f"http://{address}/minio/health/cluster")
            fsspec.filesystem("s3").mkdir("benchmark")
            yield "s3://benchmark"
        finally:
            fsspec.get_filesystem_class("s3").clear_instance_cache()
            server.kill()


def _wait_for(url: str) -> None:
    for _ in range(300):
        with suppress(OSError), urllib.request.urlopen(url):
            return
        time.sleep(0.1)
    raise TimeoutError("minio did not start")
