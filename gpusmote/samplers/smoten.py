"""SMOTE-N, for categories alone (Chawla, Bowyer, Hall and Kegelmeyer, 2002)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpusmote.containers import Table
from gpusmote.data import Data
from gpusmote.measure import Metric
from gpusmote.plan import Brood
from gpusmote.samplers.common import encoder_view
from gpusmote.samplers.smote import SMOTE


class SMOTEN(SMOTE):
    """SMOTE for a table in which every column is a category.

    Neighbours are found by the value difference metric: two levels are close if their rows fall
    into the classes in similar shares. A new row takes, in each column, the commonest category
    among its seed and the seed's neighbours, and in a tie that of the nearest to the seed. The
    columns of a one-hot group vote as one.

    Parameters
    ----------
    categorical_encoder : estimator or None, default=None
        Accepted as in imbalanced-learn. It never changes the result.

    Other parameters are :class:`SMOTE`'s, but ``k_neighbors`` cannot be an object.

    Attributes
    ----------
    categorical_encoder_ : estimator
        An unfitted copy of ``categorical_encoder``, or an ``OrdinalEncoder``.

    Examples
    --------
    >>> X = [["a"], ["a"], ["b"], ["b"], ["c"], ["c"], ["c"]]
    >>> y = [1, 1, 1, 0, 0, 0, 0]
    >>> SMOTEN(k_neighbors=2, random_state=0).fit_resample(X, y)[0][-1]
    ['a']
    """

    _takes_text = True
    categorical_encoder_ = encoder_view("OrdinalEncoder")

    def __init__(
        self,
        categorical_encoder: Any = None,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 5,
        device: str = "auto",
        engine: str = "auto",
        small_classes: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    def _metric(self, table: Table) -> Metric:
        table.declare(range(table.n_features), "SMOTEN")
        return Metric(value_difference=True, shuffle_ties=True)

    def _broods(self, data: Data, wanted: dict[int, int]) -> Iterator[Brood]:
        for brood in super()._broods(data, wanted):
            brood.seed_votes = True
            yield brood
