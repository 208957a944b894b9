"""Makes the sampler that the options describe, and reads its target."""

from __future__ import annotations

import argparse
import contextlib
import inspect
import re
import secrets
from typing import Any

import gpusmote
from gpusmote.cli.arguments import METHODS, OPTIONS
from gpusmote.core.targets.base import Target
from gpusmote.core.targets.bins import ENOUGH_ROWS
from gpusmote.devices import rng
from gpusmote.io.classes import Classes, read_classes
from gpusmote.io.features import FileFeatures
from gpusmote.io.notices import Refusal, listed, say
from gpusmote.io.npy import NpySource
from gpusmote.io.source import Source, matches
from gpusmote.io.targets import LabelSetTarget, MadeTarget, NumberTarget
from gpusmote.samplers.params import check_params


def read_target(options: argparse.Namespace, source: Source) -> Classes | MadeTarget:
    if options.method == "smoter":
        enough = options.k + 1 if options.k else ENOUGH_ROWS
        return NumberTarget(source, options.bins or "auto", enough)
    return LabelSetTarget(source) if options.method == "mlsmote" else read_classes(source)


def choose_seed(options: argparse.Namespace) -> None:
    if options.seed is None:
        options.seed = secrets.randbelow(2**32)
    rng.check_random_state(options.seed)


def announce(options: argparse.Namespace, features: FileFeatures) -> None:
    """Say what will run."""
    name = METHODS[options.method][0]
    if features.categories and not features.source.only_copies:
        say(f"using {name}, with these columns as categories: {listed(features.categories, 100)}")
    if features.vectors and len(features.names) > 1 and not options.scale:
        say(f"{listed(features.vectors)} holds vectors, so no column is scaled; see --scale")
    say(f"{features.source.n_rows:,} rows; {name} with random seed {options.seed}")


def make_sampler(
    options: argparse.Namespace, features: FileFeatures, labels: Target, exclude: list[str]
) -> Any:
    name, given = options.method, _parameters(options, labels)
    # A table's columns have units of their own, whereas the numbers of a vector share one.
    has_units = not (features.vectors or isinstance(features.source, NpySource))
    defaults: dict[str, Any] = {
        "categorical_features": features.categories,
        "exclude": exclude or None,
        "missing": "keep",
        "scale": "standard" if has_units and not options.scale else None,
    }
    if name in ("smoteenn", "smotetomek"):  # the cleaner follows the over-sampler's distance
        shared = {key: value for key, value in given.items() if key in {"--device", "--engine"}}
        return _build(name, shared, {}).set_params(smote=_build("smote", given, defaults))
    return _build(name, given, defaults)


def _parameters(options: argparse.Namespace, labels: Target) -> dict[str, Any]:
    """By option that was given: the value of the parameter that it stands for."""
    same = ("bins", "device", "engine", "k", "metric", "missing", "seed", "small_classes")
    every = {f"--{name.replace('_', '-')}": getattr(options, name) for name in same} | {
        "--scale": None if options.scale == "none" else options.scale,
        "--strategy": _strategy(options.strategy, labels),
    }
    return {option: value for option, value in every.items() if value is not None}


def _build(name: str, given: dict[str, Any], defaults: dict[str, Any]) -> Any:
    """A sampler must accept every option that was ``given``, and takes the defaults that it has."""
    kind, arguments = getattr(gpusmote, METHODS[name][0]), dict(METHODS[name][1])
    accepted = inspect.signature(kind).parameters
    arguments |= {key: value for key, value in defaults.items() if key in accepted}
    for option, value in given.items():
        if known := [key for key in OPTIONS if OPTIONS[key] == option and key in accepted]:
            arguments[known[0]] = value
        elif option != "--seed":  # a method that draws nothing is repeatable anyway
            raise Refusal(f"{option} does not apply to {name}")
    sampler = kind(**arguments)
    check_params(sampler)
    return sampler


def _strategy(text: str, labels: Target) -> Any:
    with contextlib.suppress(ValueError):
        return float(text)
    if "=" not in text:
        return text.lower().replace("-", " ").replace("_", " ")
    pair = r"\s*(.+?)\s*=\s*(\d+)\s*(?:,|$)"
    if re.sub(pair, "", text):
        raise Refusal(f"--strategy takes counts as LABEL=COUNT,LABEL=COUNT; got {text!r}")
    classes = {str(label): label for label in labels.classes.tolist()}
    counts = {}
    for label, count in re.findall(pair, text):
        if len(found := matches(label, list(classes))) != 1:
            raise Refusal(f"--strategy names {label!r}, but the classes are {listed(classes, 20)}")
        counts[classes[found[0]]] = int(count)
    return counts
