"""The record of a run, from which it can be run again. It has no time and no output's name."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from gpusmote.cli.arguments import OPTIONS
from gpusmote.cli.jobs import Task
from gpusmote.cli.versions import versions

#: These say what to run and where to, and change no row.
_NOT_SETTINGS = {
    *("command", "input", "output", "test_output", "labels_output"),
    *("overwrite", "json", "dry_run"),
}


def record_of(options: argparse.Namespace, task: Task, sizes: dict[str, int]) -> dict[str, Any]:
    """``sizes`` are those of the input's files. Defaults are spelled out, since they may change."""
    settings = {name: value for name, value in vars(options).items() if name not in _NOT_SETTINGS}
    for parameter, value in task.sampler.make_steps()[0].get_params(deep=False).items():
        name = OPTIONS.get(parameter, "").removeprefix("--").replace("-", "_")
        if name and settings[name] is None:
            settings[name] = "none" if name == "scale" and value is None else value
    roles = task.features.source.roles
    return {
        "input": options.input if len(options.input) > 1 else options.input[0],
        "target": roles.targets if len(roles.targets) > 1 else roles.targets[0],
        "method": options.method,
        "categorical": task.features.categories,
        "excluded": roles.excluded,
        "settings": settings,
        "seed": options.seed,
        "inputs": [{"name": name, "bytes": size} for name, size in sizes.items()],
        "arguments": [*_arguments(settings), *options.input],
        "versions": versions(),
    }


def _arguments(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        option = "--" + name.replace("_", "-")
        if value is True:
            yield option
        elif name == "bins" and isinstance(value, list):
            yield f"{option}={','.join(map(repr, value))}"
        elif value is not None and value is not False:
            yield from (f"{option}={one}" for one in (value if type(value) is list else [value]))
