"""Makes a real GPU stand in for an older one, for pytest's `--architecture`.

The kernels are compiled to the older card's PTX, which the driver translates for the card at hand.
So the older code paths run on real hardware, within that card's shared memory, at another speed.
Subprocesses see the GPU as it is.
"""

import functools
import tempfile
from pathlib import Path

import pytest

#: A T4, an A100 and an L4, by architecture: the other fields of `Card`.
CARDS = {
    75: (40, 64 << 10, 64 << 10, 4e12, 4e12 / 32),
    80: (108, 163 << 10, 164 << 10, 1e13, 1e13 / 2),
    89: (58, 99 << 10, 100 << 10, 1.5e13, 1.5e13 / 64),
}


@functools.cache
def _ptx(*arguments):
    # Imported here so that only this option needs cuda-bindings.
    from .emulator.nvrtc import compile_to_ptx

    return compile_to_ptx(*arguments)


def imitate(architecture):
    """Patch CuPy's compiler and the product's `Card`. Returns the function that undoes this."""
    import cupy

    from gpusmote.devices.gpu import Card

    load = cupy.RawModule

    class PtxModule:
        def __init__(self, *, code, options, name_expressions):
            self._ptx, self._symbols = _ptx(code, tuple(name_expressions), architecture, options)

        def get_function(self, name):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "kernels.ptx")
                path.write_text(self._ptx)
                function = load(path=str(path)).get_function(self._symbols[name])
            assert function.ptx_version == architecture
            return function

    patch = pytest.MonkeyPatch()
    patch.setattr(cupy, "RawModule", PtxModule)
    patch.setattr("gpusmote.devices.gpu._card", lambda _: Card(architecture, *CARDS[architecture]))
    return patch.undo
