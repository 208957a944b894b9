"""`python -m tests.card.describe FILE` writes which card and which libraries are at hand."""

import sys

from benchmarks import machine
from gpusmote.devices.discovery import gpu_problem

from .running import write

# The emulator and tests.hostcuda give their cards these names.
_STAND_INS = ("Emulated GPU", "hostcuda")


def main(path):
    found = {"machine": machine.describe()}
    write(path, found)
    if problem := gpu_problem(0):
        sys.exit(f"No GPU can be used: {problem}.")
    import cupy

    runtime = cupy.cuda.runtime
    name = runtime.getDeviceProperties(0)["name"].decode()
    free, total = runtime.memGetInfo()
    found["machine"]["gpu"] = name
    found["real_card"] = name not in _STAND_INS
    found["card"] = {
        "name": name,
        "compute_capability": cupy.cuda.Device(0).compute_capability,
        "memory_bytes": total,
        "free_bytes": free,
        "driver": runtime.driverGetVersion(),
        "runtime": runtime.runtimeGetVersion(),
    }
    write(path, found)


if __name__ == "__main__":
    main(sys.argv[1])
