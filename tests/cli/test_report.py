"""The page of `gpusmote report` speaks of the command's options, and its advice works."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

N = 900
RNG = np.random.default_rng(0)
LABEL = (np.arange(N) % 4 == 0).astype(int)
A, B = RNG.normal(size=(2, N))
LEVEL = RNG.choice(8, N, p=[0.65, *[0.05] * 7])
NOISE = {f"n{i}": RNG.normal(size=N) for i in range(8)}


@pytest.fixture
def page(command):
    """The words of the page for a table of these columns."""

    def run(columns, *options):
        pq.write_table(pa.table({"a": A, "b": B, "label": LABEL} | columns), "in.parquet")
        common = "--target=label", "--seed=0", "--overwrite"
        outcome = command("report", "in.parquet", *common, *options)
        assert outcome.status == 0, outcome.err
        markup = re.sub(
            r"(?s)<(style|svg).*?</\1>|</?span[^>]*>", "", Path("report.html").read_text()
        )
        return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())

    return run


@pytest.mark.parametrize(
    ("finding", "columns", "options", "advice"),
    [
        ("Dominant column", {"big": 1e4 * NOISE["n0"]}, ["--scale=none"], "--scale standard"),
        ("Heavy cleaning", {}, ["--method=allknn"], "--method random-under"),
        (
            "Shifted levels",
            {"kind": [f"k{level}" for level in LEVEL]} | NOISE,
            ["--method=smotenc"],
            "--method smote",
        ),
    ],
)
def test_following_the_advice_ends_the_finding(page, finding, columns, options, advice):
    said = page(columns, *options).partition("Worth a look")[2]
    assert finding in said
    assert advice in said
    assert not re.search(r"SMOTE|\w=[\"[]|\(\)|\bX\b", said)
    assert finding not in page(columns, *options, *shlex.split(advice))


def test_one_hot_columns_stay_whole_as_categories(page):
    group = {f"is{level}": np.equal(LEVEL, level).astype(float) for level in range(8)}
    assert "each group in --categorical" in page(group | NOISE, "--scale=none")
    assert "one-hot" not in page(group | NOISE, "--scale=none", f"--categorical={','.join(group)}")


def test_rows_count_from_one_as_in_errors(page):
    apart = A + 20 * LABEL
    apart[400] = 0
    said = page({"a": apart, "b": A / 9 + apart})
    assert "all of other classes: row 401." in said
    assert {int(row) % 4 for row in re.findall(r"(?:seed|neighbour), row (\d+)", said)} == {1}
