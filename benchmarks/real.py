"""Every sampler that searches, on public data sets."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks import data, peers, real_data
from benchmarks.harness import OURS, Case, Contenders, Options

_ALL_ROWS = ["TomekLinks", "EditedNearestNeighbours", "SMOTEENN", "SMOTETomek"]
_METHODS = ["SMOTE", "BorderlineSMOTE", "ADASYN", *_ALL_ROWS]
#: With these, the time is mostly an estimator's fit, so they run on the smaller sets only.
_FITTING = {"SVMSMOTE": {}, "KMeansSMOTE": {"cluster_balance_threshold": 0.01}}
_SMALL = ["Phoneme", "Mammography", "Landsat"]
#: The other under-samplers, each with its parameters and its aim against imbalanced-learn.
_UNDER = {
    "RepeatedEditedNearestNeighbours": ({}, "10x"),
    "AllKNN": ({}, "10x"),
    "NeighbourhoodCleaningRule": ({}, "5x"),
    "CondensedNearestNeighbour": ({}, "5x"),
    "OneSidedSelection": ({}, "2x"),
    "NearMiss": ({}, "2x"),
    "NearMiss-2": ({"version": 2}, "2x"),
    "NearMiss-3": ({"version": 3}, "2x"),
    "InstanceHardnessThreshold": ({}, "1x"),
    "ClusterCentroids": ({}, "1x"),
}
_QUICK = ["NeighbourhoodCleaningRule", "OneSidedSelection", "NearMiss", "NearMiss-3"]
#: By data set and multiple of its size, those that imbalanced-learn can bear. Its NearMiss-2 holds
#: every distance, which on Shuttle takes gigabytes.
_UNDER_RUNS = {
    ("Shuttle", 1): [name for name in _UNDER if name != "NearMiss-2"],
    ("Landsat", 1): list(_UNDER),
    ("Shuttle", 10): _QUICK,
    ("Landsat", 10): ["RepeatedEditedNearestNeighbours", "AllKNN", *_QUICK],
}


def cases(options: Options) -> Iterator[Case]:
    for group, names in (("up to 12 columns", real_data.NARROW), ("wider", real_data.WIDE)):
        for name in names:
            methods = {method: {} for method in _METHODS} | (_FITTING if name in _SMALL else {})
            if name == "Flights, one-hot":  # One call of a peer on all its rows takes minutes.
                methods = {"SMOTE": {}}
            for method, params in methods.items():
                setup = partial(_setup, options, name, method, params)
                yield Case(f"{name}, {method}", setup, "" if method in _FITTING else group)
    yield Case("Adult, SMOTENC", partial(_adult, options, "SMOTENC"))
    yield Case("Adult's categories, SMOTEN", partial(_adult, options, "SMOTEN"))
    for (name, times), labels in _UNDER_RUNS.items():
        title, group = (name, "usual") if times == 1 else (f"{name} x {times}", "tenfold")
        for label in labels:
            params, target = _UNDER[label]
            setup = partial(_under, options, name, times, label.partition("-")[0], params)
            yield Case(f"{title}, {label}", setup, f"under-samplers, {group}", target, budget=0.3)


def _under(options: Options, name: str, times: int, method: str, params: dict) -> Contenders:
    X, y = real_data.repeated(name, times, options)
    field = peers.lineup(method, X, y, ["+ intelex"] if times == 1 else [], **params)
    on_frames = peers.prepared(lambda: peers.ours(method, *peers.as_pandas(X, y), **params))
    return {f"{OURS} arrays": field.pop(OURS), f"{OURS} pandas": on_frames, **field}


def _setup(options: Options, name: str, method: str, params: dict) -> Contenders:
    X, y = real_data.load(name, options)
    with_numba = peers.with_numba(method, X, y, **params) if name in real_data.NARROW else {}
    return with_numba | peers.lineup(method, X, y, ["+ intelex"], **params)


def _adult(options: Options, method: str) -> Contenders:
    X, y = data.adult(options)
    if method == "SMOTEN":
        return peers.lineup(method, X.iloc[:, data.ADULT_CATEGORIES], y)
    return peers.lineup(method, X, y, categorical_features=data.ADULT_CATEGORIES)
