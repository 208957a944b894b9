"""The report on every sampler, on mixed and incomplete tables, and on real data."""

import json

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTENC, report
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER
from tests.dependencies import optional
from tests.reporting.helpers import SAMPLERS, classes, findings, following, samplers_named, seeded

pd = optional("pandas")
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(every row of that class is a seed|would remove every row|vote more than halves)"
)


@pytest.mark.parametrize("name", sorted(SAMPLERS - {"SMOTER", "MLSMOTE", "SMOTENC", "SMOTEN"}))
def test_every_sampler_on_a_table_with_text_gaps_and_an_id(name, mixed):
    X, y = mixed[0].assign(id=np.arange(len(mixed[1]), dtype=float)), mixed[1]
    X.loc[::9, "width"], X.loc[::11, "city"] = np.nan, None
    sampler = seeded(name)
    if "exclude" in sampler.get_params():
        sampler.set_params(missing="keep", exclude=["id"])
    found = report(sampler, X, y)
    facts = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    counts = np.bincount(sampler.fit_resample(X, y)[1])
    assert [one["after"] for one in facts["classes"]] == counts.tolist()
    assert not any(name in samplers_named(finding) for finding in facts["findings"])
    assert "nan" not in found.to_html(("height", "width")).replace("dominant", "")


def test_rows_with_gaps_and_an_excluded_column_are_not_measured(blobs):
    X, y = blobs
    X[::5, 1] = np.nan
    sampler = SMOTE(exclude=[3], missing="keep", random_state=0)
    facts, stretched = (report(sampler, rows, y).to_dict() for rows in (X, X * [1, 1, 1, 1e6]))
    assert facts["rows_unmeasurable"] == 43 and 0 < facts["classes"][1]["own_near_other_share"] < 1
    for name in ("own_near_other_share", "new_near_other_share"):
        assert facts["classes"][1][name] == stretched["classes"][1][name]


def test_a_copy_may_have_gaps():
    X, y = np.tile([1.5, np.nan], (30, 1)), np.arange(30) < 10
    X[10:] = np.random.default_rng(0).normal(size=(20, 2))
    assert classes(SMOTE(missing="keep"), X, y)[1]["copy_share"] == 1


@pytest.mark.parametrize("kind", [SMOTER, MLSMOTE])
def test_other_targets_are_refused(kind, blobs):
    with pytest.raises(TypeError, match=f"report does not apply to {kind.__name__}"):
        report(kind(), *blobs)


def test_horse_colic(shared_data):
    X = pd.read_csv(shared_data / "horse-colic.csv", header=None, na_values="?")
    y, sampler = X.pop(23), SMOTE(missing="keep", random_state=0)
    found = findings(sampler, X, y)
    assert list(found) == ["dominant column", "fractions"]
    assert found["dominant column"]["columns"] == [2]  # It holds the hospital's numbers.
    sampler = following(found["dominant column"], sampler)
    assert "dominant column" not in findings(sampler, X, y)


def test_abalone_gets_few_findings(shared_data):
    X = pd.read_csv(shared_data / "abalone.csv", header=None)
    y = X.pop(8)
    found = findings(SMOTE(small_classes="shrink", random_state=0), X, y)
    assert list(found) == ["isolated seeds", "overlap", "copies"]
    assert found["copies"]["classes"] == sorted(y.drop_duplicates(keep=False))


def test_adult(shared_data):
    X = pd.read_csv(shared_data / "adult.data", header=None, skipinitialspace=True, nrows=6000)
    y = X.pop(14)
    facts = report(SMOTENC("auto", random_state=0), X, y).to_dict()
    assert [one["kind"] for one in facts["findings"]] == ["shifted levels", "dominant column"]
    assert {"Female", "Black"} < {one["level"] for one in facts["classes"][1]["shifted_levels"]}
    assert list(findings(SMOTE(random_state=0, scale=None), X, y)) == ["dominant column"]
    assert list(findings(SMOTE(random_state=0), X, y)) == ["isolated seeds"]
