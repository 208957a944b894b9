"""``gpusmote report``."""

from __future__ import annotations

import argparse

from gpusmote.cli.jobs import read_all
from gpusmote.cli.methods import announce, make_sampler
from gpusmote.cli.wording import COMMAND
from gpusmote.io import formats
from gpusmote.io.classes import read_classes
from gpusmote.io.features import FileFeatures
from gpusmote.io.notices import Refusal, say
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
    inputs = Inputs(options)
    with Staging(inputs.named, options.overwrite) as staging:
        page = staging.open(staging.claim(place_of(options.output)))
        source = formats.open_source(options, inputs, staging, "html")
        features, target = FileFeatures(source), read_classes(source)
        announce(options, features)
        sampler = make_sampler(options, features, target.labels, source.roles.excluded)
        X, y = features.as_input(read_all(source)).drop_columns(source.roles.targets), target.y
        if sampler.make_steps()[0].missing == "keep":
            features.note_missing(X)
        page.write(make_report(sampler, X, y, None, COMMAND).to_html().encode())
        staging.publish()
    say(f"wrote {options.output}")
    return 0
