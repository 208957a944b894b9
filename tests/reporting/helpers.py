"""Reads a report's findings, and follows their advice to the letter."""

import re

from sklearn.base import clone

import gpusmote


def seeded(name, **parameters):
    sampler = getattr(gpusmote, name)(**parameters)
    return sampler.set_params(random_state=0) if "random_state" in sampler.get_params() else sampler


def classes(sampler, X, y, **options):
    return gpusmote.report(sampler, X, y, **options).to_dict()["classes"]


def findings(sampler, X, y):
    """By kind, in the report's order."""
    return {one["kind"]: one for one in gpusmote.report(sampler, X, y).to_dict()["findings"]}


def following(finding, sampler, X=None):
    """The sampler with the keyword argument that the advice spells out, where it says to."""
    code = r"(\w+)=(\"\w+\"|None|\[.*?\]|X\.columns\.isin\(.*?\))"
    parameter, value = re.search(code, finding["advice"]).groups()
    names = [f"{step}__{parameter}" for step in re.findall(r"to the (\w+) step", finding["advice"])]
    return clone(sampler).set_params(**dict.fromkeys(names or [parameter], eval(value, {"X": X})))


def samplers_named(finding):
    return [word for word in re.findall(r"\w+", finding["advice"]) if word in SAMPLERS]


SAMPLERS = {name for name in gpusmote.__all__ if hasattr(getattr(gpusmote, name), "traits")}
