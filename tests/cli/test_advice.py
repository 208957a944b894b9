"""Each error's advice is in the user's own terms, and ends the error when it is followed.

A case runs both in Python and in the command, on the same rows.
"""

import pickle
import re
import shlex
from typing import NamedTuple

import numpy as np
import pytest

import gpusmote as g

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

N = 60
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, N))
ROWS = np.arange(N)
WORDS = RNG.choice(["red", "green"], N)
PYTHON_TERMS = re.compile(r"\w=['\"\[]|\w\(\w*[=)]|[kn]_neighbors|sampling_strategy|\b[Xy]\b")


def rare(n):
    return {"label": (n > ROWS).astype(int)}


def with_cell(column, value):
    return np.where(ROWS == 7, value, column)


class Case(NamedTuple):
    #: The columns that differ from those of a sound table.
    columns: dict
    #: A call that fails, what its error says, and the call that follows the advice.
    python: tuple[str, str, str]
    #: The options that fail, what the error says, and the options to add.
    command: tuple[str, str, str]
    n_rows: int = N


def small_class(name, parameter):
    return Case(
        rare(4),
        (f"{name}()", f"Lower {parameter}, pass", f"{name}({parameter}=3)"),
        (f"--method {name}", "Lower --k, pass", "--k 3"),
    )


def too_many_neighbors(name):
    return Case(
        {},
        (f"{name}(n_neighbors=10**6)", "X has 60. Lower it.", f"{name}(n_neighbors=3)"),
        (f"--method {name} --k 1000000", "--k 1000000 needs more than", "--k 3"),
    )


CASES = {
    "small class": small_class("SMOTE", "k_neighbors"),
    "small class for ADASYN": small_class("ADASYN", "n_neighbors"),
    "small class before cleaning": Case(
        rare(4),
        ("SMOTEENN()", "Pass smote=SMOTE(k_neighbors=3).", "SMOTEENN(smote=SMOTE(k_neighbors=3))"),
        ("--method smoteenn", "Lower --k, pass --small-classes shrink, or", "--k 3"),
    ),
    "lone row": Case(
        rare(1),
        ("SMOTE()", "Pass small_classes='shrink'", "SMOTE(small_classes='shrink')"),
        ("--method smotetomek", "Pass --small-classes shrink", "--small-classes shrink"),
    ),
    "few rows for the border": Case(
        rare(3),
        (
            "BorderlineSMOTE(k_neighbors=2)",
            "Lower it",
            "BorderlineSMOTE(k_neighbors=2, m_neighbors=4)",
        ),
        ("--method borderline --k 2", "Pass --small-classes shrink", "--small-classes shrink"),
        n_rows=9,
    ),
    "few rows for the folds": Case(
        rare(2),
        ("InstanceHardnessThreshold()", "Lower cv", "InstanceHardnessThreshold(cv=2)"),
        ("--method iht", "Use --method random-under", "--method random-under"),
        n_rows=6,
    ),
    "CNN": too_many_neighbors("CondensedNearestNeighbour"),
    "OSS": too_many_neighbors("OneSidedSelection"),
    "ENN": too_many_neighbors("EditedNearestNeighbours"),
    "gap": Case(
        {"a": with_cell(A, np.nan)},
        ("SMOTE()", "in row 7, column 'a'", "SMOTE(missing='keep')"),
        ("--missing raise", "in data row 8, column 'a'", "--missing keep"),
    ),
    "no direction": Case(
        {"a": with_cell(A, 0), "b": with_cell(B, 0)},
        ("SMOTE(metric='cosine')", "or use metric='euclidean'", "SMOTE(metric='euclidean')"),
        ("--metric cosine --scale none", "or use --metric euclidean", "--metric euclidean"),
    ),
    "no categories": Case(
        {},
        ("SMOTENC([])", "Use SMOTE for numbers", "SMOTE()"),
        ("--method smotenc", "Use --method smote for numbers", "--method smote"),
    ),
    "no numbers": Case(
        {"a": WORDS, "b": WORDS[::-1]},
        ("SMOTENC('auto')", "Use SMOTEN for categories", "SMOTEN()"),
        ("--method smotenc", "Use --method smoten for categories", "--method smoten"),
    ),
    "numbers as text": Case(
        {"c": (ROWS % 3).astype(str)},
        ("SMOTE()", "or name it in exclude", "SMOTE(exclude=['c'])"),
        ("", "name it in --categorical or --exclude", "--categorical c"),
    ),
    "ragged vectors": Case(
        {"c": [[1.5] * (2 + (row == 7)) for row in ROWS]},
        ("TomekLinks()", "name the column in exclude", "TomekLinks(exclude=['c'])"),
        ("--method tomek", "name the column in --exclude", "--exclude c"),
    ),
    "continuous target": Case(
        {"label": np.where(ROWS < 8, 50 + A, A)},
        ("SMOTE()", "use SMOTER() to", "SMOTER()"),
        ("", "use --method smoter", "--method smoter"),
    ),
    "one range": Case(
        {"label": ROWS + 0.5},
        ("SMOTER(bins=[100])", "or bins='auto'", "SMOTER(bins='auto')"),
        ("--method smoter --bins 100", "or --bins auto", "--bins auto"),
    ),
    "classes for SMOTER": Case(
        {"label": np.where(ROWS < 15, "rare", "common")},
        ("SMOTER()", "use SMOTE.", "SMOTE()"),
        ("--method smoter", "use --method smote.", "--method smote"),
    ),
    "too few rows asked for": Case(
        {},
        ("SMOTE(sampling_strategy={1: 3})", "ask for more", "SMOTE(sampling_strategy={1: 30})"),
        ("--strategy 1=3", "--strategy asks for 3 rows", "--strategy 1=30"),
    ),
    "unknown strategy": Case(
        {},
        ("SMOTE(sampling_strategy='most')", "such as '200%'", "SMOTE(sampling_strategy='200%')"),
        ("--strategy most", "final counts as LABEL=COUNT", "--strategy 1=30"),
    ),
    "no room for the output": Case(
        {},
        ("ADASYN(sampling_strategy={1: 10**13})", "fewer rows in sampling_strategy", "ADASYN()"),
        (
            f"--method smoteenn --strategy 1={10**13}",
            "fewer rows in --strategy.",
            "--strategy 1=50",
        ),
    ),
    "an engine for the GPU": Case(
        {},
        ("SMOTE(engine='tensor', device='cpu')", "engine='tensor' runs only", "SMOTE()"),
        ("--engine tensor --device cpu", "--engine tensor runs only", "--engine auto"),
    ),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def table_of(case):
    return pa.table({"a": A, "b": B} | rare(15) | case.columns)[: case.n_rows]


@every_case
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_in_python(case):
    call, advice, remedy = case.python
    table, names = table_of(case), {name: getattr(g, name) for name in g.__all__}
    X, y = table.drop_columns("label"), table["label"]
    with pytest.raises((ValueError, TypeError, MemoryError)) as caught:
        eval(call, names).fit_resample(X, y)
    message = str(caught.value)
    assert advice in message and "--" not in message
    assert str(pickle.loads(pickle.dumps(caught.value))) == message
    assert len(eval(remedy, names).fit_resample(X, y)[0])


@every_case
def test_in_the_command(case, refused, resample):
    options, advice, remedy = case.command
    pq.write_table(table_of(case), "in.parquet")
    message = refused("in.parquet", "out.parquet", *shlex.split(options))
    assert advice in message and not PYTHON_TERMS.search(message)
    resample("in.parquet", "out.parquet", *shlex.split(f"{options} {remedy}"))
