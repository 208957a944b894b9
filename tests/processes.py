"""Ways to run Python in other processes, alone or as two ranks on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


def run(*arguments):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def two_processes(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    return run("-m", "torch.distributed.run", *options, *arguments)


def pass_and_exit():
    """End a trainer's rank. The trainer keeps gloo's threads alive, which can abort an exit."""
    print("passed", flush=True)
    torch.distributed.barrier()
    os._exit(0)
