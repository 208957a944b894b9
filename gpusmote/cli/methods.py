"""Makes the sampler that the options describe, and its input."""

from __future__ import annotations

import argparse
import contextlib
import inspect
import re
import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import gpusmote
from gpusmote.cli.arguments import METHODS
from gpusmote.containers import as_table
from gpusmote.core.target import Labels
from gpusmote.devices import Cpu
from gpusmote.io.console import Refusal, explain, listed, say
from gpusmote.io.npy import NpySource, pack, unpack
from gpusmote.io.source import Source, matches
from gpusmote.samplers.params import check_params


def categories(source: Source) -> list[str]:
    """The features that are text, or that the user named."""
    names, text = source.features, []
    if not isinstance(source, NpySource):
        empty = source.measured(source.empty().select(names))
        text = [names[i] for i in as_table(empty, Cpu(), "X").text_columns()]
        if nested := [name for name in text if pa.types.is_nested(empty[name].type)]:
            raise Refusal(f"{listed(nested)} holds lists or records; name it in --exclude")
        if clash := [name for name in text if name in source.roles.numeric]:
            raise Refusal(f"--numeric names {listed(clash)}, which does not hold numbers")
    named = {*text, *source.roles.categorical}
    return [name for name in names if name in named]


def choose_defaults(options: argparse.Namespace, source: Source) -> None:
    """Choose ``options.method`` and ``options.seed``, if the user did not."""
    text = categories(source)
    options.method = options.method or _fitting_method(text, source)
    if text:
        name = METHODS[options.method][0]
        say(f"using {name}, with these columns as categories: {listed(text, 100)}")
    if options.seed is None:
        options.seed = secrets.randbelow(2**32)
    say(f"{source.n_rows:,} rows; {METHODS[options.method][0]} with seed {options.seed}")


def _fitting_method(text: list[str], source: Source) -> str:
    return "smote" if not text else "smoten" if text == source.features else "smotenc"


def make_sampler(options: argparse.Namespace, source: Source, labels: Labels) -> Any:
    text = categories(source)
    name, given = options.method, _parameters(options, labels)
    # A table's columns have units of their own, whereas the numbers of a vector share one.
    is_table = not isinstance(source, NpySource)
    defaults = {"scale": "standard"} if is_table and options.scale is None else {}
    if name in ("smoteenn", "smotetomek"):  # the cleaner follows the over-sampler's distance
        smote = _build(_fitting_method(text, source), given, defaults, text)
        shared = {key: entry for key, entry in given.items() if key in {"--device", "--engine"}}
        return _build(name, shared, {}, []).set_params(smote=smote)
    return _build(name, given, defaults, text)


def _parameters(options: argparse.Namespace, labels: Labels) -> dict[str, tuple[list[str], Any]]:
    """By option that was given: the parameters that it may stand for, and its value."""
    same = ("device", "engine", "metric", "small_classes")
    every = {f"--{name.replace('_', '-')}": ([name], getattr(options, name)) for name in same} | {
        "--k": (["k_neighbors", "n_neighbors"], options.k),
        "--scale": (["scale"], None if options.scale == "none" else options.scale),
        "--seed": (["random_state"], options.seed),
        "--strategy": (["sampling_strategy"], _strategy(options.strategy, labels)),
    }
    return {option: entry for option, entry in every.items() if entry[1] is not None}


def _build(
    name: str, given: dict[str, tuple[list[str], Any]], defaults: dict[str, Any], text: list[str]
) -> Any:
    """A sampler must accept every option that was ``given``, and takes the defaults that it has."""
    kind, arguments = getattr(gpusmote, METHODS[name][0]), dict(METHODS[name][1])
    accepted = inspect.signature(kind).parameters
    arguments |= {key: value for key, value in defaults.items() if key in accepted}
    for option, (parameters, value) in given.items():
        if known := [parameter for parameter in parameters if parameter in accepted]:
            arguments[known[0]] = value
        elif option != "--seed":  # a method that draws nothing is repeatable anyway
            raise Refusal(f"{option} does not apply to {name}")
    if name == "smotenc":
        arguments["categorical_features"] = text
    elif text and kind.traits.measures and not kind.traits.takes_categories:
        raise Refusal(
            f"{name} needs numbers, and these columns are categories: {listed(text)}. Name them "
            "in --exclude, or use --method smotenc."
        )
    sampler = kind(**arguments)
    check_params(sampler)
    return sampler


def _strategy(text: str, labels: Labels) -> Any:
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


def as_input(source: Source, stored: pa.Table) -> Any:
    """The features of some stored rows as a sampler's X."""
    table = source.measured(stored.select(source.features))
    return unpack(table[0]) if pa.types.is_fixed_size_list(table[0].type) else table


def as_columns(source: Source, X: Any) -> pa.Table:
    """The reverse, for what a sampler made: values, by column."""
    return pa.table({source.features[0]: pack(X)}) if isinstance(X, np.ndarray) else X


@contextlib.contextmanager
def in_file_terms(rows: np.ndarray | range) -> Iterator[None]:
    """Let errors about a row of X, which holds these ``rows``, count the file's rows from 1."""
    try:
        yield
    except ValueError as error:
        raise Refusal(
            re.sub(
                r"(in |^)[Rr]ow (\d+)(?=, column| of )",
                lambda match: f"{match[1]}data row {rows[int(match[2])] + 1:,}",
                explain(error),
            )
        ) from error
