"""The scikit-learn estimator that every sampler is: containers in, a plan, containers out."""

from __future__ import annotations

import contextlib
import functools
import inspect
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from gpusmote import migration, strategy
from gpusmote.containers import Table, as_table
from gpusmote.data import Data
from gpusmote.devices import Cpu
from gpusmote.devices.threads import thread_count
from gpusmote.executor import Executor
from gpusmote.finder import Finder
from gpusmote.labels import Labels
from gpusmote.limits import check_epoch, check_room, check_shapes
from gpusmote.measure import Measure, Metric
from gpusmote.params import check_params
from gpusmote.plan import Brood, Plan, Provenance, Selection, from_arrays, to_arrays
from gpusmote.planner import make_plan
from gpusmote.tags import sampler_tags
from gpusmote.training.batches import Batches
from gpusmote.training.resampled import Resampled

migration.provide_old_names()


@functools.cache
def _parameters(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


class Sampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """What all samplers share. A parameter that a method lacks keeps the default set here."""

    _sampling_type: ClassVar[str]
    #: Whether the method only moves whole rows, so that any value may be in them.
    _moves_rows_only = False
    #: Whether the method takes category columns.
    _takes_text = False
    _has_sample_indices = False

    _trace: Plan | Selection

    sampling_strategy: Any
    random_state: Any = None
    device = "auto"
    engine = "auto"
    scale: str | None = None
    metric = "euclidean"
    small_classes = "raise"
    n_jobs: int | None = None
    progress = False

    def fit(self, X: Any, y: Any) -> Self:
        """Check the parameters and the data, and set ``sampling_strategy_``.

        Parameters
        ----------
        X, y
            As for :meth:`fit_resample`, which is what makes rows.
        """
        with self._open(X, y):
            return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Resample the data.

        Parameters
        ----------
        X : array, tensor, frame, sparse matrix or list of shape (n_samples, ...)
            The rows. They are never written to.
        y : array, tensor, series or list of shape (n_samples,), or one-hot
            The class of each row.

        Returns
        -------
        X_resampled, y_resampled
            In the containers and dtypes, and on the devices, that came in.
        """
        with self._open(X, y) as (data, targets):
            return self._resample(data, targets)

    @property
    def provenance_(self) -> Provenance:
        """The parents of each row of the last output, worked out when asked for."""
        if "_trace" not in vars(self):
            raise NotFittedError(f"Call {type(self).__name__}.fit_resample before provenance_.")
        return self._trace.provenance()

    @property
    def _copies_rows(self) -> bool:
        """Whether, with these parameters, every output row is an unchanged row of X."""
        return self._moves_rows_only

    def _resample(self, data: Data, targets: dict[int, int]) -> tuple[Any, Any]:
        raise NotImplementedError

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, unchecked, under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _begin(self) -> None:
        """Check the parameters, and forget the last fit."""
        check_params(self)
        fitted = {name for name in list(vars(self)) if name.endswith("_") or name == "_trace"}
        if fitted:  # a subclass may have a parameter such as `lambda_`
            for name in fitted.difference(_parameters(type(self))):
                self.__dict__.pop(name, None)

    def _note_names(self, table: Table) -> None:
        names = table.names if len(table.shape) > 1 else None
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _targets(self, labels: Labels) -> dict[int, int]:
        """What ``sampling_strategy`` asks of each class."""
        is_strict = self.small_classes == "raise" and not self._moves_rows_only
        if is_strict and isinstance(self.sampling_strategy, str):
            labels.require_repeats()
        return strategy.targets(self.sampling_strategy, labels, self._sampling_type)

    def _metric(self, table: Table) -> Metric:
        """Declare the table's category columns, and choose the distance."""
        if self._moves_rows_only:
            return Metric(weigh_times=False)
        table.declare((), type(self).__name__)
        return Metric(self.scale, self.metric == "cosine")

    def _cleaning_metric(self, table: Table) -> Metric:
        """The same for cleaning this sampler's output."""
        return self._metric(table)

    @contextlib.contextmanager
    def _open(self, X: Any, y: Any, metric: Any = None) -> Iterator[tuple[Data, dict[int, int]]]:
        """Check everything that is cheap to check; yield the data and each class's target.

        ``metric`` may replace :meth:`_metric`.
        """
        self._begin()
        host = Cpu(thread_count(self.n_jobs), bool(self.progress))
        table, target = as_table(X, host, "X"), as_table(y, host, "y")
        check_shapes(table, target, self._copies_rows)
        with target.scope():
            labels = Labels(target)
        targets = self._targets(labels)
        with table.scope():
            measure = Measure(table, labels, (metric or self._metric)(table))
            finder = Finder(measure, self.device, self.engine)
            self.n_features_in_ = table.n_features
            self._note_names(table)
            self.sampling_strategy_ = OrderedDict(
                (labels.classes[code], count) for code, count in targets.items()
            )
            yield Data(finder, self.random_state, self.small_classes == "shrink"), targets
        for device in (finder.device, table.home):
            device.release()
        self.device_, self.engine_ = finder.device.name, finder.searcher.engine
        if self.engine == "ivf":
            self.recall_ = finder.searcher.recall

    def __getstate__(self) -> dict[str, Any]:
        state = migration.numbered(super().__getstate__())
        if "_trace" in state:
            state["_trace"] = to_arrays(state["_trace"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migration.upgraded(state, self)
        if "_trace" in state:
            state["_trace"] = from_arrays(state["_trace"])
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        return sampler_tags(
            text=self._takes_text or self._moves_rows_only,
            nan=self._moves_rows_only,
            sample_indices=self._has_sample_indices,
        )


class OverSampler(Sampler):
    """A method that keeps every row and adds more. Its rule is :meth:`_broods`."""

    _sampling_type = strategy.OVER

    def batches(
        self,
        X: Any,
        y: Any,
        batch_size: int,
        shuffle: bool = True,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Batches:
        """Find neighbours once, and serve balanced batches whose new rows differ in each epoch.

        Parameters
        ----------
        X, y
            As for :meth:`fit_resample`. They are read for each batch, and are not copied.
        batch_size : int
            The rows of one batch on one rank.
        shuffle : bool, default=True
            Unshuffled, epoch 0 is the output of :meth:`fit_resample`.
        drop_last : bool, default=False
            Leaves out a last step that would be short.
        rank, world_size : int or None, default=None
            This process's share of each epoch. They default to ``torch.distributed``'s, which may
            start at any time before a pass. Every rank must then make this call and that pass.

        Returns
        -------
        Batches
            A sized iterable of ``(X_batch, y_batch)``, in the containers that came in.

        Examples
        --------
        >>> from sklearn.datasets import make_classification
        >>> from gpusmote import SMOTE
        >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
        >>> [len(rows) for rows, labels in SMOTE(random_state=0).batches(X, y, 128)]
        [128, 128, 104]
        """
        check_params(self)
        return Batches(self, X, y, batch_size, shuffle, drop_last, rank, world_size)

    def _resampled(self, X: Any, y: Any, random_state: Any) -> Resampled:
        """The plan of every epoch, drawn from this ``random_state``."""
        with self._open(X, y) as (data, targets):
            check_epoch(data.table.n_rows + sum(targets.values()))
            data.random_state = random_state
            return Resampled(X, y, data, self._plan(data, targets, every_seed=True))

    @abstractmethod
    def _broods(self, data: Data, wanted: dict[int, int]) -> Iterable[Brood]:
        """The broods that give ``wanted[code]`` new rows to each class."""

    def _plan(self, data: Data, targets: dict[int, int], every_seed: bool = False) -> Plan:
        wanted = {code: count for code, count in targets.items() if count}
        return make_plan(data, list(self._broods(data, wanted)), every_seed)

    def _resample(self, data: Data, targets: dict[int, int]) -> tuple[Any, Any]:
        table, labels = data.table, data.labels
        check_room(table, labels.table, table.n_rows + sum(targets.values()))
        plan = self._plan(data, targets)
        X = Executor(table, plan).whole(data.finder.device)
        with labels.table.scope():
            examples = np.array([labels.rows(code)[0] for code in plan.codes.tolist()], np.int64)
            y = labels.table.extend(examples, plan.counts)
        self._trace = plan
        return X, y

    def _turns(self, data: Data, code: int) -> np.ndarray | None:
        """Under a percentage, the rows of a class take turns as seeds; else they are drawn."""
        if not strategy.is_percentage(self.sampling_strategy):
            return None
        return data.shuffled(code, int(data.labels.counts[code]))


class UnderSampler(Sampler):
    """A method that only removes rows. Its rule is :meth:`_keep`."""

    _has_sample_indices = True

    @abstractmethod
    def _keep(self, data: Data, targets: dict[int, int]) -> np.ndarray:
        """The rows of the output, in order."""

    def _resample(self, data: Data, targets: dict[int, int]) -> tuple[Any, Any]:
        rows = self._keep(data, targets)
        X = data.table.take(rows)
        with data.labels.table.scope():
            y = data.labels.table.take(rows)
        self.sample_indices_, self._trace = rows, Selection(rows)
        return X, y
