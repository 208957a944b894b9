"""The commands and their options."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from gpusmote import __version__
from gpusmote.io.notices import say

#: Each method's class, and the parameters that its name fixes.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "smote": ("SMOTE", {}),
    "smotenc": ("SMOTENC", {}),
    "smoten": ("SMOTEN", {}),
    "borderline": ("BorderlineSMOTE", {}),
    "borderline2": ("BorderlineSMOTE", {"kind": "borderline-2"}),
    "svm": ("SVMSMOTE", {}),
    "kmeans": ("KMeansSMOTE", {}),
    "adasyn": ("ADASYN", {}),
    "smoteenn": ("SMOTEENN", {}),
    "smotetomek": ("SMOTETomek", {}),
    "smoter": ("SMOTER", {}),
    "mlsmote": ("MLSMOTE", {}),
    "random-over": ("RandomOverSampler", {}),
    "random-under": ("RandomUnderSampler", {}),
    "enn": ("EditedNearestNeighbours", {}),
    "renn": ("RepeatedEditedNearestNeighbours", {}),
    "allknn": ("AllKNN", {}),
    "tomek": ("TomekLinks", {}),
    "ncr": ("NeighbourhoodCleaningRule", {}),
    "oss": ("OneSidedSelection", {}),
    "cnn": ("CondensedNearestNeighbour", {}),
    "nearmiss": ("NearMiss", {}),
    "nearmiss2": ("NearMiss", {"version": 2}),
    "nearmiss3": ("NearMiss", {"version": 3}),
    "iht": ("InstanceHardnessThreshold", {}),
    "cluster-centroids": ("ClusterCentroids", {}),
}
#: The option that sets each parameter of a sampler.
OPTIONS = {
    "bins": "--bins",
    "categorical_features": "--categorical",
    "device": "--device",
    "engine": "--engine",
    "exclude": "--exclude",
    "k_neighbors": "--k",
    "n_neighbors": "--k",
    "metric": "--metric",
    "missing": "--missing",
    "random_state": "--seed",
    "sampling_strategy": "--strategy",
    "scale": "--scale",
    "small_classes": "--small-classes",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see `{self.prog} --help`)")
        self.exit(2)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    main = parser()
    options = main.parse_args(argv)
    if options.command == "resample" and (options.test_size is None) != (
        options.test_output is None
    ):
        main.error("--test-size and --test-output go together")
    return options


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="gpusmote", description="Rebalance a data set with SMOTE and its family.")
    main.add_argument("--version", action="version", version=f"gpusmote {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    resample = command("resample", "read a data set and write the rebalanced one")
    _add_input(resample)
    resample.add_argument(
        "output", metavar="OUTPUT", help="a file of those kinds, or a folder for parts"
    )
    add = resample.add_argument_group("groups and test rows").add_argument
    add("--groups", metavar="COLUMN", help="both parents of a new row share a value of this column")
    add(
        "--test-size",
        type=_share,
        metavar="F",
        help="first set aside this share of each class, or whole groups, such as 0.2",
    )
    add("--test-output", metavar="PATH", help="where those rows go, unchanged")
    add = resample.add_argument_group("output").add_argument
    add("--provenance", action="store_true", help="add columns that name each row's parents")
    add("--only-new", action="store_true", help="leave the original rows out")
    add("--shuffle", action="store_true", help="write the rows in a random order, set by --seed")
    add("--overwrite", action="store_true", help="replace the outputs if they exist")
    add("--dry-run", action="store_true", help="show roles, counts and size, and write nothing")
    add("--json", action="store_true", help="print the run's record and results as JSON")
    add(
        "--labels-output",
        metavar="FILE",
        help="for a .npy OUTPUT, where the labels go (default: NAME.labels.npy beside it)",
    )
    add(
        "--formulas",
        choices=["refuse", "keep", "escape"],
        default="refuse",
        help="for a CSV OUTPUT, the fate of text that a spreadsheet would run (default: refuse)",
    )

    report = command("report", "write a page that shows what resampling does to a data set")
    _add_input(report)
    add = report.add_argument_group("output").add_argument
    add("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")
    add("--overwrite", action="store_true", help="replace that file if it exists")

    add = command("doctor", "check the GPU, CuPy and FAISS, and say what to install").add_argument
    add("--require-gpu", action="store_true", help="fail unless a GPU passes the checks")
    add("--json", action="store_true", help="print the findings as JSON")
    return main


def _add_input(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "input",
        nargs="+",
        metavar="INPUT",
        help="a .parquet, .arrow, .feather, .csv, .tsv or .npy file, a folder of them or a glob; "
        "any name may be an s3:// URL",
    )
    add(
        "--target",
        required=True,
        metavar="COLUMN",
        help="the column of labels, or A,B,C for mlsmote; for a .npy INPUT, their .npy file",
    )
    add(
        "--format",
        type=lambda name: name.lower().replace("feather", "arrow"),
        choices=["parquet", "arrow", "feather", "csv", "tsv", "npy"],
        help="the format of each name that has no known extension",
    )
    columns: dict[str, Any] = {"action": "append", "default": [], "metavar": "A,B"}
    add("--categorical", **columns, help="columns to treat as categories, as text columns are")
    add("--exclude", **columns, help="columns to leave unmeasured and copy from the seed row")
    add("--numeric", **columns, help="columns of numbers that look like ids, codes or dates")
    add("--drop-unlabelled", action="store_true", help="leave out the rows that have no label")

    add = command.add_argument_group("sampling").add_argument
    add(
        "--method",
        type=_method,
        choices=METHODS,
        default="smote",
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: smote)",
    )
    add(
        "--strategy",
        default="auto",
        help="auto (the default), minority, all, a ratio such as 0.5, an amount such as 200%%, "
        "or final counts such as fraud=5000,error=800",
    )
    add("--k", type=int, help="the number of neighbours (default: the method's, 5 for SMOTE)")
    add("--seed", type=int, help="makes the run repeatable (default: a random one, which is shown)")
    add(
        "--scale",
        choices=["standard", "robust", "none", "auto"],
        help="scale columns for the search only (default: standard, or none for vectors)",
    )
    add("--metric", choices=["euclidean", "cosine"], help="default: euclidean")
    add("--missing", choices=["keep", "raise"], help="for missing numbers (default: keep)")
    add("--bins", type=_bins, metavar="A,B", help="for smoter, the edges of the target's ranges")
    add("--small-classes", choices=["raise", "shrink"], help="shrink: lower k for a tiny class")
    add("--device", help="auto (the default), cpu, cuda or cuda:N")
    add("--engine", help="auto (the default), faiss, native, numba, tensor or ivf")

    add = command.add_argument_group("CSV").add_argument
    add(
        "--no-header",
        action="store_true",
        help="no header is read or written; columns are 0, 1, ...",
    )
    add("--skip-lines", type=_count, default=0, metavar="N", help="leave out each file's first N")
    add("--separator", type=_separator, help="a character, or tab (default: found among , ; tab |)")
    add("--encoding", type=_encoding, default="utf-8", help="such as cp1252 (default: utf-8)")
    add("--decimal", choices=["point", "comma"], help="the decimal mark, where it is ambiguous")

    add = command.add_argument_group("dates").add_argument
    add(
        "--date-format",
        action="append",
        default=[],
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y, where it is ambiguous; may be repeated",
    )
    add(
        "--first-year",
        type=_first_year,
        metavar="YEAR",
        help="the earliest year that two digits may mean, from 1901 to 2000",
    )


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"must lie between 0 and 1, such as 0.2; got {text!r}")


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 10_000):
        raise argparse.ArgumentTypeError(f"must be a whole number up to 10000; got {text!r}")
    return int(text)


def _separator(text: str) -> str:
    character = "\t" if text.lower() in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\\\r\n\0':
        raise argparse.ArgumentTypeError(f"must be one ASCII character, or tab; got {text!r}")
    return character


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"Python knows no text encoding {text!r}") from None
    return text


def _first_year(text: str) -> int:
    if not (text.isdecimal() and 1901 <= int(text) <= 2000):
        raise argparse.ArgumentTypeError(f"must be a year from 1901 to 2000; got {text!r}")
    return int(text)


def _bins(text: str) -> str | list[float]:
    with contextlib.suppress(ValueError):
        edges = list(map(float, text.split(",")))
        if all(low < high for low, high in itertools.pairwise([-math.inf, *edges])):
            return edges
    if text != "auto":
        raise argparse.ArgumentTypeError(f"must be auto, or ascending numbers; got {text!r}")
    return text


def _method(text: str) -> str:
    """A method may be given by its class's name too, and in any letter case."""
    plain = text.lower().replace("-", "").replace("_", "")
    for name, (kind, _) in METHODS.items():
        if plain in (name.replace("-", ""), kind.lower()):
            return name
    return text
