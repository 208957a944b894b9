"""``gpusmote report``."""

from __future__ import annotations

import argparse

from gpusmote.cli.methods import announce, choose_seed, make_sampler
from gpusmote.cli.wording import COMMAND
from gpusmote.errors import rows_numbered
from gpusmote.io import formats
from gpusmote.io.classes import labelled, read_classes
from gpusmote.io.features import FileFeatures
from gpusmote.io.notices import Refusal, say
from gpusmote.io.options import FileOptions
from gpusmote.io.storage.inputs import Inputs
from gpusmote.io.storage.names import place_of
from gpusmote.io.storage.staging import Staging
from gpusmote.reporting import make_report


def run(options: argparse.Namespace) -> int:
    if options.method in ("smoter", "mlsmote"):
        raise Refusal(
            f"report does not apply to {options.method}, since its figures compare classes. To see "
            "what that method makes, run resample with --only-new --provenance."
        )
    files = FileOptions.among(vars(options))
    inputs = Inputs(files)
    choose_seed(options)
    with Staging(inputs.named, options.overwrite) as staging:
        page = staging.open(staging.claim(place_of(options.output)))
        source = formats.open_source(files, inputs, staging, "html")
        source = labelled(source) if options.drop_unlabelled else source
        features, target = FileFeatures(source), read_classes(source)
        announce(options, features)
        sampler = make_sampler(options, features, target.labels, source.roles.excluded)
        X, y = features.as_input(source.read_all()).drop_columns(source.roles.targets), target.y
        if sampler.make_steps()[0].missing == "keep":
            features.note_missing(X)
        with rows_numbered(source.numbers):
            report = make_report(sampler, X, y, None, COMMAND, lambda r: source.numbers_of(r) + 1)
        page.write(report.to_html().encode())
        staging.publish()
    say(f"wrote {options.output}")
    return 0
