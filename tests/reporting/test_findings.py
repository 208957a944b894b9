"""Each finding is made where it holds and nowhere else, and its advice makes it go away."""

import json
import warnings

import numpy as np
import pytest
from scipy import sparse

import gpusmote
from gpusmote import SMOTE, SMOTEENN, SMOTEN, SMOTENC, RandomOverSampler, report
from tests.reporting.helpers import classes, findings, following, samplers_named, seeded

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:.*vote more than halves")


@pytest.fixture
def people():
    """Two numbers and a category that has nothing to do with them, in classes of 1500 and 300."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1], [1500, 300]))
    X = pd.DataFrame(rng.normal(size=(len(y), 6)) + y[:, None], columns=list("abcdef"))
    towns = ["Rome", "Oslo", "Lima", "Pune", "Baku", "Kiel"]
    return X.assign(town=rng.choice(towns, len(y), p=[0.85, *[0.03] * 5])), y


def test_a_vote_that_shifts_levels(people):
    X, y = people
    sampler = SMOTENC("auto", k_neighbors=15, random_state=0)
    new, own = sampler.fit_resample(X, y)[0]["town"][len(y) :], X["town"][y == 1]
    with warnings.catch_warnings(action="error"):  # The finding stands for the sampler's warning.
        shifts = classes(sampler, X, y)[1]["shifted_levels"]
    assert {"Rome", "Oslo"} <= {shift["level"] for shift in shifts}
    for shift in shifts:
        assert (shift["rows"], shift["column"]) == ("new", "town")
        assert shift["before"] == (own == shift["level"]).mean()
        assert shift["after"] == (new == shift["level"]).mean()
    assert samplers_named(findings(sampler, X, y)["shifted levels"]) == ["SMOTE"]
    assert "shifted levels" not in findings(SMOTE(k_neighbors=15, random_state=0), X, y)


def test_a_vote_on_codes_says_how_to_pass_them(people):
    X, y = people[0].assign(town=pd.factorize(people[0]["town"])[0]), people[1]
    found = findings(SMOTENC([6], k_neighbors=15, random_state=0), X, y)["shifted levels"]
    assert 'gives column "town" a category dtype' in found["advice"]
    assert "shifted levels" not in findings(seeded("SMOTE"), X.astype({"town": "category"}), y)


@pytest.mark.parametrize("encode", [lambda X: X, pd.get_dummies], ids=["text", "one-hot"])
@pytest.mark.parametrize("name", ["ADASYN", "EditedNearestNeighbours", "NearMiss", "SMOTEENN"])
def test_a_choice_of_rows_that_shifts_levels(name, encode, people):
    X, y = people
    X["town"] = np.where(X.iloc[:, :6].mean(axis=1) > 0.5, "north", "south")
    found = findings(seeded(name), encode(X), y)["shifted levels"]
    assert all(column.startswith("town") for column in found["columns"])
    (instead,) = samplers_named(found) or ["SMOTE"]  # That is SMOTEENN without its cleaning.
    assert "shifted levels" not in findings(seeded(instead), encode(X), y)


def test_neighbours_that_pull_a_flag_their_way(people):
    X, y = people
    X["flag"] = np.isin(range(len(y)), np.flatnonzero(y)[:8])
    sampler = seeded("SMOTE", k_neighbors=99, scale="standard", sampling_strategy={1: 15_000})
    found = findings(sampler, X, y)["shifted levels"]
    assert (found["columns"], samplers_named(found)) == (["flag"], [])
    assert "shifted levels" not in findings(sampler, X.astype({"flag": "category"}), y)
    assert "shifted levels" not in findings(sampler.set_params(exclude=["flag"]), X, y)


@pytest.mark.parametrize("seed", range(6))
def test_chance_is_no_shift(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(6), [200, 150, 100, 60, 30, 10])
    X = pd.DataFrame(rng.choice(list("abcdefghijkl"), (len(y), 8))).assign(x=rng.random(len(y)))
    assert "shifted levels" not in findings(SMOTE(random_state=seed), X, y)


def encoded(people, **options):
    X, y = people
    size = np.random.default_rng(1).choice(list("SMLX"), len(y))
    X = X.assign(size=size, town=np.roll(size, 1))
    return X, pd.get_dummies(X, **{"dtype": float, **options}), y


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("container", [lambda X: X, sparse.csr_array])
def test_one_hot_groups_in_any_order_of_columns(drop_first, container, people):
    _, X, y = encoded(people, drop_first=drop_first)
    X = X.sample(frac=1, axis=1, random_state=0)
    rules = classes(seeded("SMOTE"), container(X.to_numpy()), y)[1]["broken_constraints"]
    assert {rule["constraint"] for rule in rules} == {"one-hot group"}
    groups = {frozenset(X.columns[rule["columns"]]) for rule in rules}
    assert groups == {frozenset(X.filter(like=name)) for name in ("town", "size")}


def test_flags_that_never_meet_by_chance_are_no_group(people):
    X, y = people[0].drop(columns="town"), people[1]
    rare = np.flatnonzero(y)
    X["p"], X["q"] = (np.isin(range(len(y)), rows) * 1.0 for rows in (rare[:9], rare[9:18]))
    assert "broken one-hot group" not in findings(seeded("SMOTE"), X, y)


@pytest.mark.parametrize(
    ("sampler", "dtype"),
    [
        (SMOTE(), float),
        (SMOTE(exclude=["size_L"]), int),
        (SMOTENC(["size_L", "size_M"]), int),
        (gpusmote.BorderlineSMOTE(), float),
        (gpusmote.SMOTETomek(), float),
        (RandomOverSampler(shrinkage=3), int),
        (gpusmote.ClusterCentroids(), float),
    ],
    ids=repr,
)
def test_one_hot_groups_broken_by_any_method(sampler, dtype, people):
    text, X, y = encoded(people, dtype=dtype)
    sampler.set_params(random_state=0)
    found = findings(sampler, X, y)["broken one-hot group"]
    assert "size_S" in found["columns"]
    if "before encoding" in found["advice"]:
        assert "in exclude" in found["advice"]
        assert found["kind"] not in findings(sampler.set_params(exclude=found["columns"]), X, y)
        X = pd.get_dummies(sampler.set_params(exclude=None).fit_resample(text, y)[0])
    elif "categorical_features" in found["advice"]:
        X = sampler.set_params(categorical_features=found["columns"]).fit_resample(X, y)[0]
    else:
        X = following(found, sampler).fit_resample(X, y)[0]
    assert ((X.filter(like="size") == 1).sum(axis=1) == 1).all()
    assert (X.filter(like="size").sum(axis=1) == 1).all()


def test_a_vote_keeps_one_hot_groups(people):
    _, X, y = encoded(people)
    assert "broken one-hot group" not in findings(SMOTENC(list(range(6, 14))), X, y)
    assert "broken one-hot group" not in findings(SMOTEN(), X.iloc[:, 6:], y)


@pytest.mark.parametrize("name", ["SMOTE", "RandomOverSampler", "RandomUnderSampler"])
def test_a_mixed_table_gets_the_default_scale_and_no_id_or_index_counts(name, people):
    X, y = people
    rows = np.arange(len(y))
    other = X.assign(a=X["a"] * 2.0**20, user_id=np.where(rows % 9, rows * 1e6, np.nan))
    other["__index_level_0__"] = rows * 1e6
    with warnings.catch_warnings(action="ignore"):
        found, expected = (classes(seeded(name), table, y)[1] for table in (other, X))
    for figure in ("own_near_other_share", "suspect_seeds", "dominant_columns", "findings"):
        assert found[figure] == expected[figure]


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTE(),
        SMOTE(exclude=[0]),
        SMOTEENN(smote=SMOTE(exclude=[0])),
    ],
    ids=repr,
)
@pytest.mark.parametrize("names", [[*"abcé", "e"], [0, 1, 2, 4, 3]])
def test_a_column_that_dominates_in_spite_of_scaling_is_excluded_as_advised(sampler, names):
    y = np.repeat([0, 1, 2], [2000, 2000, 20])
    X = np.random.default_rng(0).normal(size=(len(y), 5))
    X[:, 4] *= np.where(y == 2, 1000, 1)
    X = pd.DataFrame(X, columns=names).assign(town="Ayr")
    found = findings(sampler, X, y)["dominant column"]
    assert "standardised already" in found["advice"]
    advised = following(found, sampler, X)
    assert "dominant column" not in findings(advised, X, y)
    X_res, rows = np.asarray(advised.fit_resample(X, y)[0]), advised.provenance_.seed
    copied = [0, 4] if "exclude" in repr(sampler) else [4]
    assert (X_res[:, copied] == np.asarray(X)[rows][:, copied]).all()


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTE(),
        SMOTEENN(),
        SMOTEENN(smote=gpusmote.ADASYN()),
        gpusmote.TomekLinks(),
    ],
    ids=repr,
)
def test_a_dominant_column_is_scaled_as_advised(sampler, blobs):
    X, y = blobs
    X[:, 2] = np.where(np.arange(len(y)) % 5, 0, 1000 * X[:, 2])
    found = findings(sampler, X, y)["dominant column"]
    assert found["columns"] == [2]
    assert "dominant column" not in findings(following(found, sampler), X, y)


@pytest.mark.parametrize("columns", [[0, 1], [0, 1, 2, 3]])
def test_a_column_that_tells_the_classes_apart_makes_no_other_dominant(columns, blobs):
    X, y = blobs[0][:, columns], blobs[1]
    X[:, 0] += 100 * y
    assert "dominant column" not in findings(seeded("SMOTE", scale="standard"), X, y)


@pytest.mark.parametrize("name", ["SMOTE", "RandomOverSampler"])
def test_no_seed_is_blamed_while_a_column_dominates(name, blobs):
    X, y = blobs
    assert "isolated seeds" in findings(seeded(name), X, y)
    X = np.c_[X, np.random.default_rng(0).normal(size=len(y)) * 1e4]
    found = report(seeded(name), X, y)
    assert not any(one["suspect_seeds"] for one in found.to_dict()["classes"])
    assert "mislabel" not in str(found)


def test_the_blamed_column_is_among_the_examples():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x")
    X["yearly income before tax"] = rng.normal(size=200) * 1e4
    found = report(seeded("SMOTE"), X, np.arange(200) % 4 == 0)
    assert f">{X.columns[-1]}</th>" in found.to_html()


def checkerboard(share_missing):
    """Two classes that lie far apart, though either column alone says nothing of the class."""
    rng = np.random.default_rng(0)
    y, side = (rng.random(1500) < 0.1) * 1, rng.choice([-3, 3], 1500)
    X = np.c_[side, side * (2 * y - 1)] + rng.normal(0, 0.5, (1500, 2))
    X[rng.random(X.shape) < share_missing] = np.nan
    return X, y


@pytest.mark.parametrize("share_missing", [0.05, 0.2, 0.4])
def test_numbers_that_fill_gaps_are_not_taken_for_overlap(share_missing):
    found = report(seeded("SMOTE", missing="keep"), *checkerboard(share_missing))
    facts = found.to_dict()
    assert {one["kind"] for one in facts["findings"]} <= {"copies"}
    assert facts["classes"][1]["segment_length"]["q75"] < 1
    assert ("fills at random" in " ".join(str(found).split())) == (share_missing == 0.4)


def test_a_wrong_label_is_found_among_rows_with_gaps():
    X, y = checkerboard(0.05)
    X[7], y[7] = (3, -3), 1
    assert classes(seeded("SMOTE", missing="keep"), X, y)[1]["suspect_seeds"] == [7]


@pytest.mark.parametrize("name", ["EditedNearestNeighbours", "AllKNN", "SMOTEENN"])
def test_a_class_that_cleaning_guts(name):
    rng = np.random.default_rng(0)
    y = np.repeat(["big", "far", "mixed", "tiny"], [300, 200, 100, 40])
    X = rng.normal(size=(len(y), 3)) + np.select([y == "far", y == "big"], [2.5, 0.4])[:, None]
    sampler = seeded(name)
    found = findings(sampler, X, y)["heavy cleaning"]

    def kept(sampler):
        y_res = sampler.fit_resample(X, y)[1][~sampler.provenance_.synthetic]
        return {label: (y_res == label).sum() / (y == label).sum() for label in np.unique(y)}

    before = kept(sampler)
    assert found["classes"] == [label for label, share in before.items() if share < 0.5]
    assert "mixed" in found["classes"]
    spared = kept(seeded("SMOTE") if name == "SMOTEENN" else following(found, sampler))
    (gentler,) = map(kept, map(seeded, samplers_named(found)))
    assert all(spared[label] == 1 > gentler[label] > before[label] for label in found["classes"])
    assert "heavy cleaning" not in findings(seeded("RandomUnderSampler"), X, y)


def test_overlap_is_cleaned_as_advised():
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 4 == 0
    sampler = seeded("SMOTE")
    assert "SMOTEENN as smote=" in findings(sampler, X, y)["overlap"]["advice"]
    before, after = (classes(s, X, y)[1] for s in (sampler, SMOTEENN(smote=sampler)))
    assert after["new_near_other_share"] < before["new_near_other_share"] / 1.5


def test_fractions_go_with_an_integer_dtype(blobs):
    X, y = pd.DataFrame((blobs[0] * 9).round()), blobs[1]
    X.iloc[::7, 1] = np.nan
    sampler = SMOTE(missing="keep", random_state=0)
    assert '"Int64"' in findings(sampler, X, y)["fractions"]["advice"]
    assert "fractions" not in findings(sampler, X.astype("Int64"), y)


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "ClusterCentroids"])
def test_unit_length_is_kept_as_advised(name, blobs):
    X, y = blobs[0] / np.linalg.norm(blobs[0], axis=1, keepdims=True), blobs[1]
    advised = following(findings(seeded(name), X, y)["lost unit length"], seeded(name))
    assert np.linalg.norm(advised.fit_resample(X, y)[0], axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("index", "named"),
    [
        (lambda n: [f"p-{i}" for i in range(n)], "p-{row}"),
        (lambda n: np.arange(n) + 5000, "{shifted}"),
        (lambda n: ["same"] * n, "same (position {row})"),
    ],
)
@pytest.mark.parametrize("max_rows", [None, 200])
def test_rows_go_by_their_index_labels(index, named, max_rows, blobs):
    X, y = blobs[0] + 20 * blobs[1][:, None], blobs[1].copy()
    row = int(np.flatnonzero(y == 0)[7])
    y[row] = 2
    X = pd.DataFrame(X, index=index(len(y)))
    found = report(SMOTE(random_state=0, sampling_strategy="300%"), X, y, max_rows=max_rows)
    one = json.loads(json.dumps(found.to_dict()))["classes"][2]
    assert (one["suspect_seeds"], one["suspect_seed_labels"]) == ([row], [X.index[row]])
    assert f"row {named.format(row=row, shifted=row + 5000)}." in found.to_html()
    seed = one["examples"][0]["seed_row"]
    assert f"seed, row {named.format(row=seed, shifted=seed + 5000)} " in str(found)


def test_each_finding_is_made_once_and_in_order():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(25), [90] + [20] * 24)
    X = np.c_[rng.integers(9, size=(len(y), 2)), rng.normal(size=len(y)) * 1e3]
    found = report(SMOTE(random_state=0), np.c_[X, np.eye(3)[rng.integers(3, size=len(y))]], y)
    made = found.to_dict()["findings"]
    assert [one["kind"] for one in made] == ["broken one-hot group", "dominant column", "fractions"]
    assert all(one["classes"] == list(range(1, 25)) for one in made)
    assert found.to_html().count("(classes 1, 2, 3,") == str(found).count("  ! ") == 3
