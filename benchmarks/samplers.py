"""The other samplers on public data sets. Each gets the sets that its slowest peer can bear."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks import data, peers
from benchmarks.harness import Case, Contenders, Options

_USUAL = ["Flights", "White wines", "Adult, one-hot"]
_SMALLER = ["Shuttle", "Landsat"]
_SETS = {
    **dict.fromkeys(["BorderlineSMOTE", "ADASYN", "SMOTEENN", "SMOTETomek"], _USUAL),
    **dict.fromkeys(["TomekLinks", "EditedNearestNeighbours"], _USUAL),
    **dict.fromkeys(["RepeatedEditedNearestNeighbours", "AllKNN"], _SMALLER),
    **dict.fromkeys(["NeighbourhoodCleaningRule", "OneSidedSelection", "NearMiss"], _SMALLER),
    "CondensedNearestNeighbour": ["Landsat"],
    **dict.fromkeys(["RandomOverSampler", "RandomUnderSampler"], _USUAL),
}
#: These spend most of their time in a scikit-learn estimator.
_FITTING = {
    "SVMSMOTE": {},
    # At its default threshold imbalanced-learn often finds no cluster, and raises an error.
    "KMeansSMOTE": {"cluster_balance_threshold": 0.01},
    "InstanceHardnessThreshold": {},
    "ClusterCentroids": {},
}
_SMOTEN_ROWS = 16_000  # On all of Adult, the peer takes half a minute.


def cases(options: Options) -> Iterator[Case]:
    """A case's group is its sampler."""
    for method, names in _SETS.items():
        for name in names:
            setup = partial(peers.on_real_data, options, name, method)
            yield Case(f"{method}, {name}", setup, method)
    yield Case("SMOTENC, Adult", partial(_smotenc, options), "SMOTENC")
    yield Case("SMOTEN, the categories of a third of Adult", partial(_smoten, options), "SMOTEN")
    for method, params in _FITTING.items():
        for name in ("Phoneme", "Landsat"):
            setup = partial(peers.on_real_data, options, name, method, **params)
            yield Case(f"{method}, {name}", setup, method)


def _smotenc(options: Options) -> Contenders:
    return peers.lineup("SMOTENC", *data.adult(options), categorical_features=data.ADULT_CATEGORIES)


def _smoten(options: Options) -> Contenders:
    X, y = data.adult(options)
    return peers.lineup("SMOTEN", X.iloc[:_SMOTEN_ROWS, data.ADULT_CATEGORIES], y[:_SMOTEN_ROWS])
