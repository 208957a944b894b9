"""`python -m benchmarks.first_call ENGINE` times a process's first calls of ENN on Flights.

Point NUMBA_CACHE_DIR at an empty folder to include compiling.
"""

import sys
import time

from benchmarks import real_data
from benchmarks.harness import Options
from gpusmote import EditedNearestNeighbours

if __name__ == "__main__":
    X, y = real_data.load("Flights", Options())
    sampler = EditedNearestNeighbours(engine=sys.argv[1], device="cpu")
    for call in range(1, 5):
        start = time.perf_counter()
        sampler.fit_resample(X, y)
        print(f"call {call}: {time.perf_counter() - start:.2f} s, by {sampler.engine_}")
