"""The scikit-learn estimator that every sampler is: containers in, a plan, containers out."""

from __future__ import annotations

import contextlib
import inspect
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from gpusmote import migration
from gpusmote.containers import RowSource, Table, as_table, is_lazy
from gpusmote.containers.arrays.compiling import never_traced
from gpusmote.core import strategy
from gpusmote.core.executor import Executor
from gpusmote.core.groups import group_codes
from gpusmote.core.limits import check_room, check_shapes
from gpusmote.core.plan import ClassPlan, Plan, Provenance, Selection, from_arrays, to_arrays
from gpusmote.core.planner import make_plan
from gpusmote.core.problem import Counts, IndexMaker, Problem, Settings
from gpusmote.core.targets.base import Labels, Target
from gpusmote.core.traits import Traits
from gpusmote.core.warn import warn
from gpusmote.devices import Cpu, current_call
from gpusmote.devices.threads import thread_count
from gpusmote.errors import Message
from gpusmote.neighbors.distance.columns import Metric, Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.index import NeighborIndex, Usage
from gpusmote.samplers.params import Rule, SmoteParameters, check_params
from gpusmote.samplers.support.batching import Batching
from gpusmote.samplers.support.hooks import refuse_private_hooks
from gpusmote.samplers.support.tags import sampler_tags
from gpusmote.schema import Schema, assign_roles
from gpusmote.schema.roles import names_warning
from gpusmote.schema.selection import select_columns
from gpusmote.schema.text import refuse_numbers_as_text

migration.provide_old_names()

_NO_NUMBERS = (
    "{X} has only text and categories, so {method} has no number to interpolate, and each new row "
    "is a copy. For categories with class labels, use {SMOTEN}. For free text, first make numbers "
    "with a vectoriser, such as scikit-learn's TfidfVectorizer. If copies are what you want, use "
    "{RandomOverSampler}."
)


class Sampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """What all samplers share.

    A subclass declares :attr:`traits`, from which ``report``, ``compare``, Dask and the command
    learn what it does. Its constructor only stores its parameters. To offer a shared parameter,
    such as ``scale``, ``exclude`` or ``missing``, it is enough to store it.
    """

    traits: ClassVar[Traits]
    #: The rule for each parameter. A subclass's rules add to those it inherits, or replace them.
    parameter_rules: ClassVar[dict[str, Rule]] = SmoteParameters.parameter_rules

    # scikit-learn routes no metadata to fit_resample, so the request for groups is kept under fit.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    #: The plan of the last output.
    last_plan: Plan | Selection

    sampling_strategy: Any
    # A method that does not offer a shared parameter acts as if it had the value below. So does a
    # pickle from a release in which the method did not offer it yet.
    random_state: Any = None
    device = "auto"
    engine = "auto"
    scale: str | None = None
    metric = "euclidean"
    exclude: Any = None
    missing = "raise"
    small_classes = "raise"
    n_jobs: int | None = None
    progress = False

    @never_traced
    def fit(self, X: Any, y: Any) -> Self:
        """Check the parameters and the data, and set ``sampling_strategy_``.

        Parameters
        ----------
        X, y
            As for :meth:`fit_resample`, which is what makes rows.

        Returns
        -------
        self
            This sampler.
        """
        with self.prepare(X, y):
            return self

    @never_traced
    def fit_resample(self, X: Any, y: Any, groups: Any = None) -> tuple[Any, Any]:
        """Resample the data.

        Parameters
        ----------
        X : array, tensor, frame, sparse matrix or list of shape (n_samples, ...)
            The rows. They are never written to. A sampler that searches within a class, or not at
            all, also takes Dask collections.
        y : array, tensor, series or list of shape (n_samples,), or one-hot
            The class of each row.
        groups : array, tensor, series or list of shape (n_samples,), or None, default=None
            For an over-sampler, the patient, customer or site of each row. Both parents of a new
            row then share a group, so ``groups[provenance_.seed]`` gives each output row's group. A
            missing group is an error.

        Returns
        -------
        X_resampled, y_resampled
            In the containers and dtypes, and on the devices, that came in. For a Dask X both are
            lazy, though the neighbours have been found.

        Notes
        -----
        In a small group a seed row has fewer neighbours. One that is alone of its class in its
        group is copied, and a warning says so if most new rows are copies. Groups limit only the
        choice of neighbours, so :class:`ADASYN` still chooses its seed rows, and :class:`SMOTEENN`
        still cleans, by looking at all rows.

        Torch tensors and JAX arrays give the same bits as NumPy arrays. On a GPU they need CuPy,
        and cross to it with no copy. The search's work space comes from CuPy, so leave it room: JAX
        takes most of a GPU's memory unless ``XLA_PYTHON_CLIENT_PREALLOCATE=false``. Inside
        ``torch.compile`` this call is a graph break. JAX output is committed to the device of its
        input. bfloat16 on a GPU needs NumPy 2.1.2 or later. Sparse, nested, float8 and sharded
        tensors are errors.

        If X requires grad, a new row's gradient reaches its seed row with weight ``1 - step``, and
        its neighbour with weight ``step``. The choice of neighbours and the steps are constants. A
        copied row or category passes its gradient to its source. :class:`SMOTEN` and ``shrinkage``
        have no gradient, so pass them ``X.detach()``. Under ``jax.grad``, ``jit`` or ``vmap``,
        resample outside, and rebuild the rows from ``provenance_``.
        """
        if is_lazy(X):
            from gpusmote.dask import fit_resample

            return fit_resample(self, X, y, groups)
        with self.prepare(X, y, groups=groups) as problem:
            return problem.solved_by(self.resample)

    def set_fit_resample_request(self, *, groups: bool | str | None) -> Self:
        """Under metadata routing, say whether a pipeline passes ``groups``, or under what name."""
        return self.set_fit_request(groups=groups)

    def get_metadata_routing(self) -> Any:
        """The request for groups, also under ``fit_resample`` once imbalanced-learn adds that."""
        request = super().get_metadata_routing()
        if hasattr(request, "fit_resample"):
            alias = request.fit_resample.requests.get("groups") or request.fit.requests["groups"]
            for method in (request.fit, request.fit_resample):
                method.add_request(param="groups", alias=alias)
        return request

    @property
    def provenance_(self) -> Provenance:
        """The parents of each row of the last output, worked out when asked for."""
        if "last_plan" not in vars(self):
            raise NotFittedError(f"Call {type(self).__name__}.fit_resample before provenance_.")
        return self.last_plan.provenance()

    @property
    def _sampling_type(self) -> str:
        """imbalanced-learn's ensembles read this of any sampler that they are given."""
        return self.traits.sampling_type

    # What follows is for the ways in and for subclasses; see docs/architecture.md.

    @contextlib.contextmanager
    def prepare(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        requested: Counts | None = None,
        schema: Callable[[RowSource], Schema] | None = None,
        metric: Callable[[RowSource], Metric] | None = None,
        scale_rows: Any = None,
        index: IndexMaker | None = None,
    ) -> Iterator[Problem]:
        """Check all that is cheap to check, and yield the problem. Make rows inside the block.

        The sampler forgets its last fit, and records this input and, at the end, what ran.

        Parameters
        ----------
        X, y, groups
            As for :meth:`fit_resample`. X may also be a ``RowSource``.
        requested : dict or None
            Replaces ``sampling_strategy``, for a caller that has counted more rows than it passes.
        schema : callable or None
            Replaces :meth:`choose_schema`, and the warning of roles that names decide.
        metric : callable or None
            Replaces :meth:`choose_metric`.
        scale_rows : container or None
            The rows from which columns get their statistics, if those are not X.
        index : callable or None
            Makes the index, for a caller that searches in a way of its own.
        """
        self.reset()
        if groups is not None and self.traits.sampling_type != strategy.OVER:
            raise TypeError(
                f"{type(self).__name__} takes no groups, which only choose the parents of new "
                "rows. Leave groups out."
            )
        host = Cpu(thread_count(self.n_jobs), bool(self.progress))
        table = X if isinstance(X, RowSource) else as_table(X, host, "X")
        y_table, copies_rows = as_table(y, host, "y"), self.copies_rows
        check_shapes(table, y_table, copies_rows)
        with current_call, table.scope():
            with y_table.scope(), y_table.device.work_space():
                target = self.read_target(y_table)
                table = table.marking_labels(y_table)
            requested = self.requested_counts(target) if requested is None else requested
            if schema is not None:
                table = table.with_schema(schema(table))
            elif not copies_rows:
                table = table.with_schema(self.choose_schema(table))
                if table.schema.by_name:
                    warn(names_warning(table.schema))

            chosen, sample = (metric or self.choose_metric)(table), None
            if scale_rows is not None:
                sample = as_table(scale_rows, host, "X").with_schema(table.schema)
            if groups is not None:
                groups = group_codes(as_table(groups, host, "groups"), table.n_rows)
            classes = None if target.overlaps else target.codes
            distance = Distance(table, Statistics(table, chosen, classes, sample))
            if index is None:
                neighbors = NeighborIndex(distance, self.device, self.engine)
            else:
                neighbors = index(distance, target, Settings(requested, self.device, self.engine))
            shrink = self.small_classes == "shrink"
            problem = Problem(
                table, target, neighbors, requested, self.random_state, shrink, groups=groups
            )
            self.record_input(problem)
            yield problem
        self.record_usage(problem.index.usage())

    def plan(self, problem: Problem) -> Plan | Selection:
        """Which rows make the output. A sampler that has steps leaves this to them."""
        raise NotImplementedError

    def resample(self, problem: Problem) -> tuple[Any, Any]:
        """Plan, make all of X and y from that plan, and keep it as ``last_plan``."""
        raise NotImplementedError

    def make_steps(self) -> list[Sampler]:
        """The samplers that run one after another: this one, unless its traits name steps."""
        return [self]

    @property
    def copies_rows(self) -> bool:
        """Whether, with these parameters, every output row is an unchanged row of X."""
        return not self.traits.measures

    def read_target(self, y: Table) -> Target:
        """y, cut into the strata that this method treats as classes.

        The target also decides a new row's y. ``Labels`` gives it the seed row's class, ``Ranges``
        a number at the row's own step, and ``LabelSets`` the labels that win a vote.
        """
        return Labels(y)

    def requested_counts(self, target: Target) -> Counts:
        """What ``sampling_strategy`` asks of each class."""
        is_strict = self.small_classes == "raise" and self.traits.measures
        if is_strict and isinstance(self.sampling_strategy, str):
            target.require_repeats()
        return strategy.requested_counts(self.sampling_strategy, target, self.traits.sampling_type)

    def choose_schema(self, table: RowSource) -> Schema:
        """The role of each column. It is not asked for if the sampler only copies rows."""
        schema = self.roles_with(table)
        if schema.categories:
            text = set(schema.text).intersection(schema.categories)
            refuse_numbers_as_text(table, text, type(self).__name__)
        return schema

    def roles_with(
        self, table: RowSource, categories: Sequence[int] = (), all_categories: bool = False
    ) -> Schema:
        """The table's schema under the rule for roles, given ``exclude`` and these categories."""
        exclude = select_columns(table.schema, self.exclude, "exclude")
        schema = assign_roles(table.schema, exclude, categories, all_categories)
        if len(schema.unmeasured) == schema.n_columns:
            cause = Message("{exclude} names every column")
            if len(exclude) < schema.n_columns:
                cause = Message("Every column of {X} is excluded, or holds ids or labels")
            raise ValueError(
                Message(
                    "{cause}, which leaves none to measure. To copy whole rows, use "
                    "{RandomOverSampler}.",
                    cause=cause,
                )
            )
        if schema.widths and not all_categories:
            for position in sorted(schema.widths.keys() - {*schema.unmeasured, *categories}):
                table.check_vectors(position)
        return schema

    def choose_metric(self, table: RowSource) -> Metric:
        """The distance, for a table whose columns have their roles. Its scale is never "auto"."""
        if not self.traits.measures:
            return Metric(weigh_times=False)
        scale, cosine = self.scale, self.metric == "cosine"
        if scale == "auto":
            # Under the cosine metric the numbers make a vector, and so share one unit.
            scale = "standard" if table.schema.is_mixed and not cosine else None
        return Metric(
            scale,
            cosine,
            missing=vars(self).get("missing"),
            shuffle_ties=bool(table.schema.categories),
        )

    def cleaning_metric(self, table: RowSource) -> Metric:
        """The same for cleaning this sampler's output."""
        return self.choose_metric(table)

    def reset(self) -> None:
        """Check the parameters, and forget the last fit."""
        refuse_private_hooks(self)
        check_params(self)
        fitted = {name for name in list(vars(self)) if name.endswith("_") or name == "last_plan"}
        # A subclass may have a parameter such as `lambda_`.
        for name in fitted.difference(inspect.signature(type(self)).parameters):
            self.__dict__.pop(name, None)

    def record_input(self, problem: Problem) -> None:
        """Set the fitted attributes that describe X and what was asked."""
        table, classes = problem.table, problem.target.classes
        self.n_features_in_ = table.n_features
        names = table.names if len(table.shape) > 1 else None
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        labels, counts = classes[list(problem.requested)], problem.requested.values()
        self.sampling_strategy_ = OrderedDict(zip(labels, counts, strict=True))

    def record_usage(self, usage: Usage) -> None:
        """Set the fitted attributes that say what ran."""
        self.device_, self.engine_ = usage.device, usage.engine
        if self.engine == "ivf":
            self.recall_ = usage.recall

    def __getstate__(self) -> dict[str, Any]:
        state = migration.numbered(super().__getstate__())
        if "last_plan" in state:
            state["_trace"] = to_arrays(state.pop("last_plan"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migration.upgraded(state, self)
        if "_trace" in state:
            state["last_plan"] = from_arrays(state.pop("_trace"))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        return sampler_tags(
            nan=not self.traits.measures or self.missing == "keep",
            sample_indices=self.traits.has_sample_indices,
        )


class OverSampler(Batching, Sampler):
    """A method that keeps every row and adds more. Its rule is :meth:`class_plans`."""

    traits = Traits(strategy.OVER)

    @abstractmethod
    def class_plans(self, problem: Problem, wanted: Counts) -> Iterable[ClassPlan]:
        """The plans that give ``wanted[code]`` new rows to each class that grows."""

    def plan(self, problem: Problem) -> Plan:
        wanted = {code: count for code, count in problem.requested.items() if count}
        if parameter := self.traits.neighbors_parameter:
            problem.require_rows(wanted, parameter, getattr(self, parameter))
        plans = list(self.class_plans(problem, wanted))
        has_no_numbers = self.traits.measures and not problem.table.schema.n_numbers
        if has_no_numbers and plans and not any(plan.votes for plan in plans):
            warn(Message(_NO_NUMBERS, method=type(self).__name__))
        with problem.index:
            return make_plan(problem, plans)

    def resample(self, problem: Problem) -> tuple[Any, Any]:
        table, target = problem.container, problem.target
        check_room(table, target.table, table.n_rows + sum(problem.requested.values()))
        plan = self.plan(problem)
        X, y = Executor(table, plan).whole(problem.index), target.resampled(plan)
        self.last_plan = plan
        # A class label is its seed's, as is every cell that is not measured.
        if not isinstance(target, Labels) and table.schema.labels:
            X = table.with_labels(X, as_table(y, Cpu(), "y"))
        return X, y

    def seed_order(self, problem: Problem, code: int) -> np.ndarray | None:
        """Under a percentage, an order in which all rows of a class are seed rows; else None."""
        if not strategy.is_percentage(self.sampling_strategy):
            return None
        return problem.shuffled(code, int(problem.target.counts[code]))


def row_numbers(rows: Any, rule: str) -> Any:
    """What a rule returned, unless it is a mask, which would pass for rows 0 and 1."""
    if rows.dtype.kind not in "iu":
        raise TypeError(f"{rule} must return row numbers, as numpy.flatnonzero gives for a mask.")
    return rows


class UnderSampler(Sampler):
    """A method that only removes rows. Its rule is :meth:`rows_to_keep`."""

    traits = Traits(strategy.UNDER, has_sample_indices=True)

    @abstractmethod
    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        """The rows of the output, in order."""

    def plan(self, problem: Problem) -> Selection:
        with problem.work_space():
            rows = self.rows_to_keep(problem)
            return Selection(problem.device.download(row_numbers(rows, "rows_to_keep")))

    def resample(self, problem: Problem) -> tuple[Any, Any]:
        plan, table = self.plan(problem), problem.container
        table.device.make_room(len(plan.rows) * table.row_bytes())
        with table.device.work_space():
            rows = table.device.upload(plan.rows)
        output = table.take(rows), problem.target.take(plan.rows)
        self.sample_indices_, self.last_plan = plan.rows, plan
        return output
