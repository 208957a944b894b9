"""The commands and their options.

The docstring of each function that adds options is their introduction in ``--help``. The manual's
reference is built from the same text, so it must be valid reStructuredText.
"""

from __future__ import annotations

import argparse
import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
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
#: A group's ``add_argument``.
_Add = Callable[..., object]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see `{self.prog} --help`)")
        self.exit(2)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    main = parser()
    options = main.parse_args(argv)
    settings = vars(options)
    if (settings.get("test_size") is None) != (settings.get("test_output") is None):
        main.error("--test-size and --test-output go together")
    return options


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="gpusmote", description="Rebalance a data set with SMOTE and its family.")
    main.add_argument("--version", action="version", version=f"gpusmote {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, sections: Mapping[str, Callable[[_Add], None]]) -> None:
        own = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for title, section in sections.items():
            section(own.add_argument_group(title, inspect.getdoc(section)).add_argument)

    both = {"input": _input, "columns": _columns, "sampling": _sampling}
    both |= {"CSV": _csv, "dates": _dates}
    resample = both | {"groups and test rows": _groups, "output": _output}
    report, doctor = both | {"page": _page}, {"checks": _checks}
    command("resample", "read a data set and write the rebalanced one", resample)
    command("report", "write a page that shows what resampling does to a data set", report)
    command("doctor", "check that this install can resample, and say what to install", doctor)
    return main


def _input(add: _Add) -> None:
    """The inputs are read as one data set, in the order given, and must have the same columns. A
    folder gives every file below it but hidden files and markers, and a key=value folder becomes a
    column. CSV may be compressed as .gz, .bz2, .zst or .lz4. Any input or output may be an
    s3://BUCKET/KEY URL, under the usual AWS environment variables, and then passes through TMPDIR.
    """
    add(
        "input",
        nargs="+",
        metavar="INPUT",
        help="a Parquet, Arrow, CSV or .npy file, folder or glob",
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
        help="the format of each input or output whose name has no known extension",
    )


def _columns(add: _Add) -> None:
    """Numbers, dates, times and vectors are interpolated, and text is a category. A stored index or
    a column that is named like an id is copied, and one that is named like a code is a category.
    Options that name columns may be repeated, and match in any letter case. A label such as NA,
    null or ? counts as missing, and labels that differ only in spelling are an error, unless
    --categorical names the target.
    """
    names: dict[str, Any] = {"action": "append", "default": [], "metavar": "A,B"}
    add("--categorical", **names, help="columns to treat as categories, as text columns are")
    add("--exclude", **names, help="columns to leave unmeasured and copy from the seed row")
    add(
        "--numeric",
        **names,
        help="columns to interpolate, though they look like ids, codes or dates",
    )
    add("--drop-unlabelled", action="store_true", help="leave out rows with no label, or else stop")


def _sampling(add: _Add) -> None:
    """These set the sampler's parameters, and an option that the method lacks is an error. The rows
    are those that the library makes with the same settings. smote, smotenc, smoten, smoter, mlsmote
    and random-over hold only the classes that grow, and random-under only the labels. The other
    methods hold the whole input and output in memory. A method's class name works too.
    """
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
        help="auto (the default), minority, majority, not-minority, not-majority, all, a ratio "
        "such as 0.5, an amount such as 200%%, or final counts such as fraud=5000,error=800",
    )
    add("--k", type=int, help="the number of neighbours (default: the method's, 5 for SMOTE)")
    add("--seed", type=int, help="makes the run repeatable (default: a random one, which is shown)")
    add(
        "--scale",
        choices=["standard", "robust", "none", "auto"],
        help="how columns are weighed in the search; the output keeps its units. auto is standard "
        "beside categories or times, else none (default: standard, or none for vectors and .npy)",
    )
    add("--metric", choices=["euclidean", "cosine"], help="the distance (default: euclidean)")
    add("--missing", choices=["keep", "raise"], help="allow missing numbers (the default), or stop")
    add("--bins", type=_bins, metavar="A,B", help="for smoter, the edges of the target's ranges")
    add("--small-classes", choices=["raise", "shrink"], help="stop at a tiny class, or lower its k")
    add("--device", help="where to search: auto (the default), cpu, cuda or cuda:N")
    add("--engine", help="what searches: auto (the default), faiss, native, numba, tensor or ivf")


def _csv(add: _Add) -> None:
    """The header is the first line, among the top 50, that has the target beside other cells. Every
    cell of a column decides its type, and where that leaves a doubt, the command stops and names
    the option that settles it. From CSV to CSV, original cells keep their text.
    """
    add("--no-header", action="store_true", help="read and write none; columns are named 0, 1, ...")
    add("--skip-lines", type=_count, default=0, metavar="N", help="skip each file's first N lines")
    add("--separator", type=_separator, help="a character, or tab (default: found in the header)")
    add("--encoding", type=_encoding, default="utf-8", help="such as cp1252 (default: utf-8)")
    add("--decimal", choices=["point", "comma"], help="the decimal mark, where it is ambiguous")


def _dates(add: _Add) -> None:
    """Dates are found in CSV text, and in any table as whole numbers such as 20240131. New rows
    get real dates in the same spelling. By default the years 69 to 99 are in the 1900s, and those
    from 40 to 68 are in doubt.
    """
    add(
        "--date-format",
        action="append",
        default=[],
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y, for dates that are ambiguous or unusual; may be repeated",
    )
    add("--first-year", type=_first_year, metavar="YEAR", help="the earliest that two digits mean")


def _groups(add: _Add) -> None:
    """Test rows are set aside before anything is measured, and written unchanged in the output's
    format. Each class gives its share, and keeps at least one row for training. With --groups,
    whole groups are set aside, so a class's share may differ. Groups are read as labels are: 7 is
    7.0, and p7 beside P7 is an error unless --categorical names the column too.
    """
    add("--groups", metavar="COLUMN", help="both parents of a new row share a value of this column")
    add("--test-size", type=_share, metavar="F", help="the share to set aside, such as 0.2")
    add("--test-output", metavar="PATH", help="where the test rows go")


def _output(add: _Add) -> None:
    """The extension chooses the format. A new name that has none, or ends in a slash, is a folder
    of parts. All outputs appear together, and a failure, SIGINT or SIGTERM leaves the older ones as
    they were. A Parquet or Arrow output holds the run's record under the metadata key gpusmote.
    --provenance adds gpusmote_seed and gpusmote_neighbor (input rows, from 0), gpusmote_step and
    gpusmote_synthetic.
    """
    add("output", metavar="OUTPUT", help="a Parquet, Arrow, CSV or .npy file, or a folder")
    add("--provenance", action="store_true", help="add columns that name each row's parents")
    add("--only-new", action="store_true", help="leave the original rows out")
    add("--shuffle", action="store_true", help="mix the rows, by way of TMPDIR if they are many")
    add("--overwrite", action="store_true", help="replace older files, or a folder's part files")
    add("--dry-run", action="store_true", help="show roles, counts and size, and write nothing")
    add("--json", action="store_true", help="print the run's record and results as JSON")
    add("--labels-output", metavar="FILE", help="for a .npy OUTPUT (default: NAME.labels.npy)")
    add(
        "--formulas",
        choices=["refuse", "keep", "escape"],
        default="refuse",
        help="for CSV text that a spreadsheet would run, such as =A1: stop (the default), write "
        "it as it is, or put an apostrophe before it",
    )


def _page(add: _Add) -> None:
    """The report is one HTML page, with rows numbered from 1. It holds the whole input in memory,
    and takes every method but smoter and mlsmote.
    """
    add("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")
    add("--overwrite", action="store_true", help="replace that file if it exists")


def _checks(add: _Add) -> None:
    """It resamples a small data set with each usable engine, and a small file if the cli extra is
    installed. An exact engine must find the neighbours of a plain scan and give the CPU's bits, and
    ivf must find nine tenths of them. The exit status is 1 if a check fails, or if a GPU is present
    but unusable.
    """
    add("--require-gpu", action="store_true", help="fail unless a GPU passes the checks")
    add("--json", action="store_true", help="print the findings as JSON")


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
