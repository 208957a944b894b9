"""CuPy's functions, methods and operators: its signatures and rules, computed by NumPy."""

import numpy as np

from . import real
from .arrays import cast, flush, local, ndarray, operand, wrap
from .machine import machine


def _names(text):
    return frozenset(text.split())


# Parameters that take host values only. All others take scalars and device arrays only.
_SETTINGS = _names(
    "shape newshape axis axes axis1 axis2 source destination dtype type order casting subok copy "
    "kind side mode method kth start stop step num minlength reps shift decimals n k N M q dims "
    "dimensions indices_or_sections pad_width indexing ord keepdims optimize"
)
_SEQUENCES = _names("tup arrays multi_index condlist choicelist")
# Functions whose first argument need not be a device array.
_CREATORS = _names("zeros ones full arange linspace eye identity tri tril_indices triu_indices")
_VIEWS = _names(
    "reshape ravel view transpose squeeze swapaxes moveaxis expand_dims broadcast_to diagonal flip "
    "atleast_1d atleast_2d astype ascontiguousarray asfortranarray split array_split"
)
# These copy bits, or run in Thrust or cuBLAS, which are not compiled with -ftz=true.
_KEEP_SUBNORMALS = _VIEWS | _names(
    "copy copyto flatten take take_along_axis put put_along_axis repeat tile roll compress where "
    "concatenate concat stack hstack vstack column_stack append delete pad fill fill_diagonal full "
    "full_like sort argsort lexsort partition argpartition"
)
# cupy-cuda13x before 14.3 cannot load its cuBLAS once faiss-gpu has loaded that of CUDA 12.
_CUBLAS = _names("matmul dot vdot inner outer tensordot")
# These read a size or a check back from the device.
_SYNCHRONISE = _names(
    "nonzero flatnonzero argwhere unique unique_all unique_counts unique_inverse unique_values "
    "bincount compress extract delete setdiff1d setxor1d intersect1d union1d trim_zeros histogram "
    "unravel_index ravel_multi_index percentile quantile"
)
# The GPU adds in an order of its own, so these add in another order than NumPy's.
_SUMS = _names("sum nansum mean nanmean var nanvar std nanstd")
# The element types of ufunc.at, by the name of CuPy's atomic operation.
_ATOMIC_TYPES = {"add": "iIlLqQefd", "sub": "iI", "max": "iIlLqQfd", "min": "iIlLqQfd"}
_METHODS = _names(
    "all any argmax argmin argpartition argsort astype clip compress copy cumprod cumsum diagonal "
    "dot fill flatten max mean min nonzero partition prod put ravel repeat reshape round "
    "searchsorted sort squeeze std sum swapaxes take trace transpose var view"
)


def _host_only(name, value):
    if any(isinstance(x, ndarray) for x in (value if isinstance(value, list | tuple) else [value])):
        raise TypeError(f"{name} must be a host value, not a CuPy array")
    return value


def _convert(name, value):
    """An argument as NumPy should get it."""
    if name in _SETTINGS:
        return _host_only(name, value)
    if name in _SEQUENCES:
        return [local(x) for x in value]
    if value is None or isinstance(value, str) or (name == "repeats" and type(value) is list):
        return value
    return operand(value)


def _results(result):
    if isinstance(result, tuple | list):
        parts = [wrap(x) for x in result]
        return result._make(parts) if hasattr(result, "_make") else type(result)(parts)
    return None if result is None else wrap(result)


def _compute(name, implementation, args, kwargs, out=None):
    """Run a NumPy function as CuPy would: no warnings, no subnormals, device arrays back."""
    if name in _CUBLAS:
        raise ImportError(f"{name} needs cuBLAS, which may not load beside FAISS")
    exact = name in _KEEP_SUBNORMALS
    if not exact:
        args = [flush(x) for x in args]
    if out is not None:
        kwargs["out"] = local(out)
    with np.errstate(all="ignore"):
        result = implementation(*args, **kwargs)
    if not exact and (flushed := flush(result)) is not result:
        result = flushed
        if out is not None:
            out._values[...] = flushed
    result = out if out is not None else _results(result)
    if not (name in _VIEWS and np.may_share_memory(args[0], getattr(result, "_values", args[0]))):
        machine.log_operation(name)
    return result


def _apply_rules(name, given):
    """What CuPy does differently from NumPy in single functions. `given` is changed in place."""
    first = next(iter(given))
    if name in ("sort", "argsort"):
        real.cupy.ndarray._check_kind_sort(given.get("kind"))
        given["kind"] = "stable"
    if name in ("sort", "partition") and first == "self" and not given[first].flags.c_contiguous:
        raise NotImplementedError("Sorting non-contiguous array is not supported.")
    if name in ("partition", "argpartition") and isinstance(given["kth"], np.generic):
        raise TypeError("kth must be a Python int, or a sequence")
    if name == "lexsort" and given["keys"].ndim != 2:
        raise NotImplementedError("lexsort needs one 2-d array of keys")
    if name == "searchsorted" and not isinstance(given["v"], np.ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    if name in ("astype", "ascontiguousarray", "asfortranarray"):
        given[first] = cast(given[first], given.get("dtype"))
    if name == "copyto" and given["dst"].dtype.kind == "f":
        given["src"] = cast(given["src"], given["dst"].dtype)
    if name in _SUMS and given[first].dtype.kind == "f" and given[first].ndim:
        given[first] = np.flip(given[first], given.get("axis")).copy()
    if name == "unique" and given.get("axis") is not None:
        # CuPy sorts the rows in Python, and waits for every comparison.
        machine.syncs += ["unique"] * given[first].shape[given["axis"]]
    if (
        name in _SYNCHRONISE
        or (name == "where" and len(given) == 1)
        or (name == "repeat" and isinstance(given["repeats"], np.ndarray))
    ):
        machine.syncs.append(name)


def function(name, original, implementation):
    """`implementation`, taking only the calls that CuPy's `original` takes."""

    def call(*args, **kwargs):
        signature = real.signature(original)
        bound = signature.bind(*args, **kwargs).arguments
        out, given, extra = bound.pop("out", None), {}, []
        for position, (key, value) in enumerate(bound.items()):
            parameter = signature.parameters[key]
            if parameter.kind is parameter.VAR_POSITIONAL:
                extra = [_convert(key, x) for x in value]
            elif parameter.kind is parameter.VAR_KEYWORD:
                given |= {k: _convert(k, x) for k, x in value.items()}
            elif position == 0 and name not in _CREATORS and key not in _SEQUENCES:
                given[key] = local(value)
            elif value is not parameter.default:
                given[key] = _convert(key, value)
        if given:
            _apply_rules(name, given)
        positional = [
            given.pop(key)
            for key, parameter in signature.parameters.items()
            if key in given and (parameter.default is parameter.empty or name == "where")
        ]
        return _compute(name, implementation, positional + extra, given, out)

    call.__name__ = name
    return call


class ufunc:
    def __init__(self, name):
        self.__name__ = name
        self._original, self._numpy = getattr(real.cupy, name), getattr(np, name)

    def __call__(self, *args, out=None, **options):
        if unknown := options.keys() - {"dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown}")
        if len(args) == self._original.nin + 1:
            *args, out = args
        if isinstance(out, tuple):
            (out,) = out
        return _compute(self.__name__, self._numpy, [operand(x) for x in args], options, out)

    def at(self, a, indices, b=None):
        operation = self._original._scatter_op
        if operation is None:
            raise NotImplementedError(f"`cupy_{self.__name__}.at` is not supported yet")
        if a.dtype.char not in _ATOMIC_TYPES.get(operation, "iIlLqQ"):
            raise TypeError(f"cupy.{self.__name__}.at does not support {a.dtype}")
        key = tuple(map(operand, indices)) if isinstance(indices, tuple) else operand(indices)
        machine.log_operation(f"{self.__name__}.at")
        self._numpy.at(local(a), key, flush(operand(b)))

    def _fold(self, method, supported, arrays, out, **options):
        name = f"{self.__name__}.{method}"
        if self.__name__ not in supported:
            raise NotImplementedError(f"`cupy_{name}` is not supported yet")
        return _compute(name, getattr(self._numpy, method), [*map(local, arrays)], options, out)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        options = {"axis": axis, "dtype": dtype, "keepdims": keepdims}
        return self._fold("reduce", ("add", "multiply"), [array], out, **options)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        return self._fold("accumulate", ("add", "multiply"), [array], out, axis=axis, dtype=dtype)

    def reduceat(self, array, indices, axis=0, dtype=None, out=None):
        machine.syncs.append("reduceat")
        return self._fold("reduceat", ("add",), [array, indices], out, axis=axis, dtype=dtype)

    def outer(self, A, B, **kwargs):
        return self(A.reshape(A.shape + (1,) * B.ndim), B, **kwargs)


def empty(shape, dtype=float, order="C"):
    return ndarray(_host_only("shape", shape), dtype, order=order)


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    like = np.empty_like(local(prototype), dtype, order, shape=_host_only("shape", shape))
    return empty(like.shape, like.dtype, "F" if like.flags.fnc else "C")


def _operator(call, order):
    """`call` as a method. `order` picks its arguments from (self, other); a third is `out`."""
    return lambda *operands: call(*(operands[i] for i in order))


def _complete_ndarray():
    for name in _METHODS:
        method = function(name, getattr(real.cupy.ndarray, name), getattr(np.ndarray, name))
        setattr(ndarray, name, method)
    arithmetic = (
        "add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder "
        "pow:power and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:left_shift "
        "rshift:right_shift"
    )
    comparisons = "eq:equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal"
    for pairs, forms in (
        (arithmetic, {"": (0, 1), "r": (1, 0), "i": (0, 1, 0)}),
        (f"{comparisons} divmod:divmod", {"": (0, 1)}),
        ("neg:negative pos:positive abs:absolute invert:invert", {"": (0,)}),
    ):
        for name, twin in (pair.split(":") for pair in pairs.split()):
            for prefix, order in forms.items():
                setattr(ndarray, f"__{prefix}{name}__", _operator(ufunc(twin), order))
    ndarray.__matmul__ = function("matmul", real.cupy.matmul, np.matmul)


_complete_ndarray()
