"""The report's figures, against brute force on the sampler's real output."""

import json
import pickle
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.decomposition import PCA

import gpusmote
from gpusmote import SMOTE, SMOTEN, SMOTENC, RandomOverSampler, report
from tests.reporting.helpers import classes, seeded

NUMERIC = [
    *("SMOTE", "ADASYN", "BorderlineSMOTE", "SVMSMOTE", "KMeansSMOTE", "SMOTEENN", "SMOTETomek"),
    *("RandomOverSampler", "RandomUnderSampler", "TomekLinks", "EditedNearestNeighbours"),
]
pytestmark = pytest.mark.filterwarnings("ignore:.*(of that class is a seed|vote more than halves)")


def check_figures(sampler, X, y, distance=cdist, given=None):
    found = classes(sampler, X if given is None else given, y)
    X_res, y_res = sampler.fit_resample(X, y)
    p, between = sampler.provenance_, distance(X, X)
    others = y[(between + np.diag(np.full(len(y), np.inf))).argsort(kind="stable")[:, :5]]
    for label, one in enumerate(found):
        assert (one["before"], one["after"]) == ((y == label).sum(), (y_res == label).sum())
        assert one["own_near_other_share"] == (others[y == label, 0] != label).mean()
        new = p.synthetic & (y_res == label)
        assert one["new_rows_examined"] == new.sum()
        if not new.any():
            continue
        rows, seed, neighbor = X_res[new], p.seed[new], p.neighbor[new]
        assert one["new_near_other_share"] == (y[distance(rows, X).argmin(1)] != label).mean()
        assert one["copy_share"] == ((rows == X[seed]).all(1) | (rows == X[neighbor]).all(1)).mean()
        assert list(one["segment_length"].values()) == pytest.approx(
            np.quantile(between[seed, neighbor], [0, 0.25, 0.5, 0.75, 1]), abs=1e-7
        )
        assert one["suspect_seeds"] == [s for s in np.unique(seed) if (others[s] != label).all()]
        for example in one["examples"]:
            assert example["seed"] == X[example["seed_row"]].tolist()
            assert example["neighbor"] == X[example["neighbor_row"]].tolist()
            assert example["child"] in rows.tolist()
    return found


@pytest.mark.parametrize("name", NUMERIC)
def test_figures_match_brute_force(name, blobs):
    check_figures(seeded(name), *blobs)


def test_figures_use_the_samplers_distance(blobs):
    X, y = blobs[0] * [1, 1e3, 1e-2, 5], blobs[1]
    scaled = SMOTE(random_state=0, scale="standard")
    check_figures(scaled, X, y, lambda a, b: cdist(a / X.std(0), b / X.std(0)))
    cosine = SMOTE(random_state=0, metric="cosine")
    check_figures(cosine, *blobs, lambda a, b: np.sqrt(2 * abs(cdist(a, b, "cosine"))))


def test_figures_for_categories(blobs):
    X, y = blobs[0], (blobs[1] > 0) * 1
    X[:, 3] = X[:, 3].round()
    mismatch = np.median(X[y == 1, :3].std(0))

    def distance(a, b):
        return np.hypot(cdist(a[:, :3], b[:, :3]), mismatch * (a[:, 3:] != b[:, 3]))

    check_figures(SMOTENC([3], random_state=0), X, y, distance)


def test_copies_and_ties_on_a_grid(blobs):
    found = check_figures(SMOTE(random_state=0), blobs[0].round().astype(int), blobs[1])
    assert any("merely copy" in text for text in found[1]["findings"])


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, np.ndarray.tolist])
def test_other_containers(container, blobs):
    check_figures(SMOTE(random_state=0), *blobs, given=container(blobs[0]))


@pytest.mark.parametrize("power", [-700, 700])
def test_extreme_values_keep_their_units(power, blobs):
    usual, extreme = (classes(seeded("SMOTE"), blobs[0] * f, blobs[1])[1] for f in (1, 2.0**power))
    assert extreme["segment_length"]["max"] / 2.0**power == usual["segment_length"]["max"]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("sampler", [SMOTENC("auto"), SMOTEN(), RandomOverSampler()], ids=repr)
def test_frames_show_their_own_values(library, sampler, mixed):
    module, (frame, y) = pytest.importorskip(library), mixed
    X = getattr(module, "DataFrame", getattr(module, "table", None))(frame.to_dict("list"))
    found = report(sampler, X, y.astype(str))
    example = json.loads(json.dumps(found.to_dict()))["classes"][1]["examples"][0]
    assert example["columns"] == list(frame)
    assert example["seed"] == frame.iloc[example["seed_row"]].tolist()
    assert example["child"][1] in found.to_html()


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTE(random_state=0, scale="robust"),
        SMOTE(random_state=0, metric="cosine"),
        SMOTENC([3], random_state=0),
        SMOTEN(random_state=0),
        gpusmote.SMOTETomek(random_state=0),
        SMOTE(random_state=0, exclude=[1], missing="keep"),
        gpusmote.ClusterCentroids(random_state=0),
    ],
    ids=repr,
)
def test_gpu_data_gets_the_same_report(sampler, blobs, cupy):
    X, y = (blobs[0] * 4).round() + 0.5, blobs[1]
    X[:, 2] = X[:, 2] > 3
    if sampler.missing == "keep":
        X[::6, 0] = np.nan
    on_gpu = report(sampler, cupy.asarray(X), cupy.asarray(y)).to_dict()
    assert on_gpu == report(sampler, X, y).to_dict()


@pytest.mark.parametrize("state", [np.random.RandomState(0), np.random.default_rng(0)])
def test_the_sampler_and_data_are_unchanged(state, blobs):
    sampler = gpusmote.SMOTEENN(smote=SMOTE(random_state=state))
    before = pickle.dumps((sampler, blobs))
    report(sampler, *blobs, max_rows=100)
    assert pickle.dumps((sampler, blobs)) == before


def test_a_mislabelled_row_is_named(blobs):
    X, y = blobs[0] + 20 * blobs[1][:, None], blobs[1].copy()
    row = int(np.flatnonzero(y == 0)[7])
    y[row] = 1
    one = classes(SMOTE(random_state=0, sampling_strategy="300%"), X, y)[1]
    assert one["suspect_seeds"] == [row]
    assert f"row {row}. Such a row may be mislabelled" in one["findings"][-1]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_dominant_columns(container, blobs):
    X, y = blobs
    assert classes(SMOTE(), container(X), y)[1]["dominant_columns"] == {}
    X = X * [1, 1, 30, 1]
    one, variances = classes(SMOTE(), container(X), y)[1], X[y == 1].var(0)
    assert one["dominant_columns"] == {2: pytest.approx(variances[2] / variances.sum())}
    assert 'scale="standard"' in one["findings"][0]
    assert classes(SMOTE(scale="standard"), container(X), y)[1]["dominant_columns"] == {}


def broken(sampler, X, y, **options):
    rules = classes(sampler, X, y, **options)[1]["broken_constraints"]
    return [(rule["constraint"], rule["columns"]) for rule in rules]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_unit_length(dtype, blobs):
    X = (blobs[0] / np.linalg.norm(blobs[0], axis=1, keepdims=True)).astype(dtype)
    assert broken(SMOTE(random_state=0), X, blobs[1]) == [("unit length", [])]
    assert 'metric="cosine"' in str(report(SMOTE(random_state=0), X, blobs[1]))
    assert broken(SMOTE(random_state=0, metric="cosine"), X, blobs[1]) == []


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_whole_numbers_and_one_hot_groups(container, blobs):
    (X, y), rng = blobs, np.random.default_rng(2)
    groups = [np.eye(n)[rng.integers(n, size=len(y))] for n in (3, 4)]
    X = np.hstack([(9 * X[:, :2]).round(), X[:, 2:3] > 1, *groups])
    assert broken(SMOTE(random_state=0), container(X), y) == [
        ("whole numbers", [0, 1, 2]),
        ("one-hot group", [3, 4, 5]),
        ("one-hot group", [6, 7, 8, 9]),
    ]
    assert broken(SMOTE(random_state=0), container(X.astype(int)), y) == []


def test_a_constraint_must_hold_in_rows_outside_the_sample():
    rng = np.random.default_rng(0)
    X, y = rng.integers(99, size=(5000, 2)) * 1.0, np.arange(5000) % 5 == 0
    X[4321, 0] = 0.5
    assert broken(SMOTE(random_state=0), X, y, max_rows=100) == [("whole numbers", [1])]


def test_rows_that_cannot_be_measured_are_left_out(blobs):
    X, y = blobs
    X[np.flatnonzero(y == 0)[:3], 1] = np.nan
    for sampler in (SMOTE(), RandomOverSampler()):
        assert report(sampler, X, y).to_dict()["notes"][0].startswith("3 rows have a missing")
    X[:, 1] = np.inf
    found = report(RandomOverSampler(), X, y)
    assert found.to_dict()["classes"][1]["new_near_other_share"] is None
    assert "on two axes" not in found.to_html((0, 2))


@pytest.mark.parametrize("name", NUMERIC)
def test_a_sample_is_declared_and_speaks_of_all_rows(name):
    rng = np.random.default_rng(0)
    y = (rng.random(3000) < 0.3) * 1
    X = rng.normal(size=(3000, 2)) + 2 * y[:, None]
    found = report(seeded(name), X, y, max_rows=800)
    assert "a random sample of" in str(found)
    facts, true = found.to_dict(), np.bincount(seeded(name).fit_resample(X, y)[1])
    slack = 0.06 if facts["counts_estimated"] else 0
    assert [one["after"] for one in facts["classes"]] == pytest.approx(true, rel=slack, abs=0)
    for example in facts["classes"][1]["examples"]:
        assert example["seed"] == X[example["seed_row"]].tolist()


def test_an_output_too_large_to_make_is_still_reported(blobs):
    facts = report(SMOTE(sampling_strategy={1: 10**12}), *blobs).to_dict()
    assert facts["sampled"]
    assert facts["classes"][1]["after"] == 10**12


def test_many_classes():
    y = np.repeat(np.arange(30), np.arange(30) + 7)
    found = report(SMOTE(), np.random.default_rng(0).normal(size=(len(y), 2)), y)
    assert len(found.to_dict()["classes"]) == 30
    assert "20 of 30 classes" in str(found)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(blobs, pyplot):
    pd = pytest.importorskip("pandas")
    names = ["<img src=x>", "$\\frac$ é", "\x1b[2J", '"><a href=x>']
    X = pd.DataFrame((blobs[0] * [900, 1, 1, 1]).round(), columns=names)
    X["<i>"] = "<script>"
    y = np.array(["<b>", "$\\bad$", "</svg><u>"])[blobs[1]]
    found = report(SMOTENC(["<i>"], random_state=0), X, y)
    for html in (found.to_html(names[:2]), found._repr_html_()):
        page = Page(html)
        assert not page.tags & {"img", "a", "b", "i", "u", "script", "link"}
        assert not page.attributes & {"src", "href"}
        assert all(text in page.text for text in [*names[:2], *y, "<script>"])
        assert '<div class="gpusmote tex2jax_ignore mathjax_ignore">' in html
    assert found.to_html().isascii()
    assert "\x1b" not in str(found)
    found.plot(names[:2]).canvas.draw()


def test_columns_whose_names_are_not_text(blobs):
    pd = pytest.importorskip("pandas")
    for names in (
        pd.MultiIndex.from_product([["a", "b"], ["x", "y"]]),
        pd.date_range("2024", periods=4),
    ):
        found = report(SMOTE(random_state=0), pd.DataFrame(blobs[0], columns=names), blobs[1])
        assert found.to_html([names[3], names[1]]) == found.to_html([3, 1])


def test_the_plot_shows_real_rows_and_segments(blobs, pyplot):
    X, y = blobs[0], (blobs[1] > 0) * 1
    sampler = SMOTE(random_state=0)
    bars, plane = report(sampler, X, y).plot(columns=(2, 0)).axes
    assert [bar.get_width() for bar in bars.patches] == [150, 65, 150, 150]
    X_res = clone(sampler).fit_resample(X, y)[0][:, [2, 0]].tolist()
    children = plane.collections[2].get_offsets().tolist()
    assert len(children) == len(plane.lines) > 10
    for child, line in zip(children, plane.lines, strict=True):
        seed, neighbor = line.get_xydata().tolist()
        assert X_res.index(child) >= len(X) > max(X_res.index(seed), X_res.index(neighbor))
        assert cdist([child], [seed, neighbor]).sum() == pytest.approx(cdist([seed], [neighbor]))


def test_principal_components(blobs, pyplot):
    X, y = blobs
    plane = report(gpusmote.TomekLinks(), X, y).plot().axes[1]
    drawn = np.vstack([points.get_offsets().data for points in plane.collections])
    expected = PCA(2).fit_transform(X[y.argsort(kind="stable")])
    assert abs(drawn) / drawn.std() == pytest.approx(abs(expected) / expected.std())


def test_bad_input(blobs, monkeypatch):
    with pytest.raises(TypeError, match="must be a gpusmote sampler"):
        report(SMOTE, *blobs)
    with pytest.raises(ValueError, match="max_rows"):
        report(SMOTE(), *blobs, max_rows=0.5)
    found = report(SMOTE(), *blobs)
    with pytest.raises(ValueError, match="'age' is not a number column"):
        found.to_html(("age", 1))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        found.plot()
    assert "<svg" in found.to_html()
