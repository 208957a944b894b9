"""S3 servers on loopback, for the benchmarks and the tests. Each yields a boto3 client."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

_START_SECONDS = 60
_KEY_ID, _SECRET = "dummy-key-id", "dummy-secret"


def mock_s3() -> contextlib.AbstractContextManager[Any]:
    """moto, which needs ``moto[server]``."""
    importlib.import_module("moto")
    (port,) = _free_ports(1)
    return _serving(
        [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"], port
    )


@contextlib.contextmanager
def seaweed_s3() -> Iterator[Any]:
    """SeaweedFS, a real store that checks signatures. It needs ``weed`` on the PATH."""
    services = ("s3", "master", "volume", "filer")
    names = [f"{service}.{kind}" for service in services for kind in ("port", "port.grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    credentials = [{"accessKey": _KEY_ID, "secretKey": _SECRET}]
    user = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        flags = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # It elects itself sooner.
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 2000,  # Each bucket takes several.
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = ["weed", f"-logdir={folder}", "server", *(f"-{k}={v}" for k, v in flags.items())]
        try:
            with _serving(command, ports["s3.port"]) as client:
                yield client
        finally:
            for service in services:  # No flag moves these sockets into the folder.
                port = ports[f"{service}.port.grpc"]
                Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@contextlib.contextmanager
def _serving(command: list[str], port: int) -> Iterator[Any]:
    """Meanwhile the environment leads to this server, and to no other."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": _KEY_ID,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "MOTO_S3_DEFAULT_KEY_BUFFER_SIZE": str(1 << 20),  # Larger objects are kept on the disk.
    }
    with (
        mock.patch.dict(os.environ, kept | settings, clear=True),
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            _wait_for(server, port)
            yield importlib.import_module("boto3").Session().client("s3")
        finally:
            server.kill()


def _wait_for(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError("the S3 server did not start")
