"""A plain Dask task graph. ``dask.delayed`` would cost a layer a task, and thrice the time."""

from __future__ import annotations

import uuid
from collections import UserDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import dask.threaded
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef


def later(function: Callable[..., Any], *args: Any) -> Task:
    """A call, to add to a graph or to nest in another, so that one task makes both."""
    return Task(None, function, *args)


class Graph(UserDict[Hashable, Any]):
    """Tasks by key."""

    def __init__(self, tasks: Any = None) -> None:
        self.data, self._token = tasks or {}, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token  # or Dask would hash every task, with its data

    def new_name(self, label: str) -> str:
        return f"{label}-{self._token}{len(self):x}"

    def add(self, work: Any, key: Hashable = None) -> TaskRef:
        """Give a call, or a value, a key of its own, unless it has one."""
        if isinstance(work, TaskRef):
            return work
        if isinstance(work, Task):
            key = key or (f"{work.func.__name__.strip('_')}-{self._token}", len(self))
            self.data[key] = Task(key, work.func, *work.args)
        else:
            key = key or (f"value-{self._token}", len(self))
            self.data[key] = DataNode(key, work)
        return TaskRef(key)

    def needed_for(self, refs: Sequence[TaskRef]) -> Graph:
        return Graph(cull(self.data, [ref.key for ref in refs])[0])

    def compute(self, calls: Sequence[Any], workers: Sequence[str] = ()) -> Sequence[Any]:
        """The results, from the current scheduler. The calls prefer the ``workers`` in turn."""
        refs = [self.add(call) for call in calls]
        keys, get = [ref.key for ref in refs], get_scheduler() or dask.threaded.get
        tasks = self.needed_for(refs).data
        if not workers:
            return get(tasks, keys)
        wishes = {key: [workers[i % len(workers)]] for i, key in enumerate(keys)}
        placed = MaterializedLayer(
            {key: tasks.pop(key) for key in keys},
            annotations={"workers": wishes.get, "allow_other_workers": True},
        )
        name, rest = self.new_name("placed"), self.new_name("rest")
        return get(HighLevelGraph({name: placed, rest: tasks}, {name: {rest}, rest: set()}), keys)
