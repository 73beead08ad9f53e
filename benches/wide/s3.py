"""A MinIO server on loopback, for the length of a run."""

import os
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from pyarrow import fs

BUCKET = "bench"
USER, PASSWORD = "bench", "not-a-real-key"


def client(storage: dict[str, str]) -> fs.S3FileSystem:
    return fs.S3FileSystem(
        endpoint_override=storage["endpoint"],
        region=storage["region"],
        access_key=storage["access_key_id"],
        secret_key=storage["secret_access_key"],
        allow_bucket_creation=True,
    )


def is_ready(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def serve(minio: str, folder: Path) -> Iterator[dict[str, str]]:
    """Run the server in `folder`, and give the `storage` options that reach it. `start.sh` there runs it again."""
    # The AWS library in pyarrow and ClickHouse would ask the machine's metadata service for a region.
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "BROWSER": "off", "UPDATE": "off"}
    command = ["env", *(f"MINIO_{name}={value}" for name, value in settings.items()), minio, "server", "--quiet"]
    command += ["--address", f"127.0.0.1:{port}", "--certs-dir", str(folder / "certs"), str(folder / "data")]
    folder.mkdir(exist_ok=True)
    (folder / "start.sh").write_text(f"exec {shlex.join(command)}\n")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 60
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("MinIO did not start")
                time.sleep(0.1)
            storage = {"endpoint": f"http://127.0.0.1:{port}", "region": "us-east-1"}
            storage |= {"access_key_id": USER, "secret_access_key": PASSWORD}
            client(storage).create_dir(BUCKET)
            yield storage
        finally:
            server.terminate()
