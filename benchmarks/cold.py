"""`python -m benchmarks.cold MINORITY` prints the seconds of a process's first GPU call."""

import sys
import time

import cupy

from benchmarks import data
from gpusmote import SMOTE

if __name__ == "__main__":
    rows = int(sys.argv[1])
    X, y = map(cupy.asarray, data.generate("clustered", [4 * rows, rows], 32))
    start = time.perf_counter()
    SMOTE(random_state=0).fit_resample(X, y)
    cupy.cuda.Device().synchronize()
    print(time.perf_counter() - start)
