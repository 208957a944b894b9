"""``gpusmote report``."""

from __future__ import annotations

import argparse

import gpusmote
from gpusmote.cli.jobs import read_all
from gpusmote.cli.methods import as_input, choose_defaults, in_file_terms, make_sampler
from gpusmote.io import formats
from gpusmote.io.classes import read_classes
from gpusmote.io.console import say
from gpusmote.io.inputs import Inputs
from gpusmote.io.names import place_of
from gpusmote.io.staging import Staging


def run(options: argparse.Namespace) -> int:
    inputs = Inputs(options)
    with Staging(inputs.named, options.overwrite) as staging:
        page = staging.open(staging.claim(place_of(options.output)))
        source = formats.open_source(options, inputs, staging, "html")
        classes = read_classes(source)
        choose_defaults(options, source)
        sampler = make_sampler(options, source, classes.labels)
        X, y = as_input(source, read_all(source)), classes.labels.classes[classes.codes]
        with in_file_terms(range(source.n_rows)):
            page.write(gpusmote.report(sampler, X, y).to_html().encode())
        staging.publish()
    say(f"wrote {options.output}")
    return 0
