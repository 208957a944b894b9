"""Every sampler that searches, on public data sets."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks import data, peers, real_data
from benchmarks.harness import Case, Contenders, Options

_ALL_ROWS = ["TomekLinks", "EditedNearestNeighbours", "SMOTEENN", "SMOTETomek"]
_METHODS = ["SMOTE", "BorderlineSMOTE", "ADASYN", *_ALL_ROWS]
#: With these, the time is mostly an estimator's fit, so they run on the smaller sets only.
_FITTING = {"SVMSMOTE": {}, "KMeansSMOTE": {"cluster_balance_threshold": 0.01}}
_SMALL = ["Phoneme", "Mammography", "Landsat"]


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


def _setup(options: Options, name: str, method: str, params: dict) -> Contenders:
    return peers.lineup(method, *real_data.load(name, options), ["+ intelex"], **params)


def _adult(options: Options, method: str) -> Contenders:
    X, y = data.adult(options)
    if method == "SMOTEN":
        return peers.lineup(method, X.iloc[:, data.ADULT_CATEGORIES], y)
    return peers.lineup(method, X, y, categorical_features=data.ADULT_CATEGORIES)
