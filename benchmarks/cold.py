"""`python -m benchmarks.cold METHOD MINORITY` times a process's first GPU call.

It prints the seconds that importing CuPy and starting CUDA take, and then those of the call.
"""

import sys
import time

from benchmarks import data, peers


def main(method: str, minority: int) -> None:
    X, y = data.generate("clustered", [4 * minority, minority], 32)
    sampler = peers.our_sampler(method, device="cuda")
    start = time.perf_counter()
    import cupy

    X, y = cupy.asarray(X), cupy.asarray(y)
    started = time.perf_counter()
    sampler.fit_resample(X, y)
    cupy.cuda.Device().synchronize()
    print(started - start, time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
