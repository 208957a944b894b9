"""The pictures of a report's page, read back from its HTML and checked against the real output."""

import base64
import io
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits

from gpusmote import report
from tests.dependencies import optional
from tests.reporting.helpers import seeded

pd = optional("pandas")
Y = np.arange(120) % 4 == 0


def histograms(html):
    """In the page's order, each histogram's column and percentage."""
    found = re.findall(r'"ends title"><span>(.*?)</span><span>(\d+)%', html)
    return {name: int(percentage) for name, percentage in found}


def thumbnails(html):
    files = map(base64.b64decode, re.findall(r'base64,(.*?)"', html))
    return [np.asarray(pytest.importorskip("PIL.Image").open(io.BytesIO(file))) for file in files]


def example_rows(found):
    """The seed row, the new row and the neighbour of each example of class 1."""
    return [
        (one["seed_row"], one["step"], one["neighbor_row"])
        for one in found.to_dict()["classes"][1]["examples"]
    ]


@pytest.mark.filterwarnings("ignore:.*vote more than halves")
def test_histograms_give_the_difference_and_come_in_its_order():
    rng, y = np.random.default_rng(0), np.arange(1200) % 4 == 0
    X = pd.DataFrame({"count": rng.integers(6, size=1200), "size": rng.random(1200)})
    X["city"] = rng.choice(["Lima", "Oslo", None], 1200, p=[0.7, 0.2, 0.1])
    sampler = seeded("SMOTENC", categorical_features=["city"])
    html = report(sampler, X, y).to_html()
    shown, new = histograms(html), sampler.fit_resample(X, y)[0][1200:]
    assert set(shown) == set(X) and list(shown.values()) == sorted(shown.values(), reverse=True)
    for name in ("count", "city"):
        was, now = (rows[name].value_counts(normalize=True, dropna=False) for rows in (X[y], new))
        assert shown[name] == pytest.approx(50 * was.sub(now, fill_value=0).abs().sum(), abs=0.5)
    assert f"missing: {X.city[y].isna().mean():.1%} of real rows" in html
    assert "median" not in html


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_wide_table_has_a_small_page_that_leads_with_the_column_that_changes(container):
    rng = np.random.default_rng(0)
    X = np.outer(rng.random(120), rng.normal(size=3000))
    X[:, 2900] = rng.choice([0.01, 0.02], 120)  # New rows fall between the two.
    html = report(seeded("SMOTE"), container(X), Y).to_html()
    assert next(iter(histograms(html))) == "column 2900"
    assert len(html) < 100_000


def test_the_ends_of_a_time_column_are_dates():
    X = pd.DataFrame({"day": pd.date_range("2031-05-01", periods=120)})
    assert re.search(r'"ends note"><span>2031-05-01 ', report(seeded("SMOTE"), X, Y).to_html())


def frame_of(cells):
    return pd.DataFrame({"cell": list(cells), "size": 1.0})


@pytest.mark.parametrize(
    "form", [np.asarray, lambda X: X.reshape(-1, 64), lambda X: X[:, None], frame_of]
)
def test_digits_are_drawn_between_their_parents(form):
    X = load_digits().images[:120]
    found = report(seeded("SMOTE"), form(X), Y)
    rows = [(X[a], X[a] + step * (X[b] - X[a]), X[b]) for a, step, b in example_rows(found)]
    expected = np.reshape(rows, (9, 8, 8)) * 255 / 16
    assert np.array(thumbnails(found.to_html())) == pytest.approx(expected, abs=0.51)
    assert "seed, row" in str(found)


@pytest.mark.parametrize("channel_axis", [1, 3])
def test_large_colour_images_are_shrunk(channel_axis):
    X = np.random.default_rng(0).integers(256, size=(24, 96, 64, 3), dtype=np.uint8)
    found = report(seeded("SMOTE"), np.moveaxis(X, 3, channel_axis), Y[:24])
    seed = example_rows(found)[0][0]
    assert np.array_equal(thumbnails(found.to_html())[0], X[seed, ::2, ::2])


@pytest.mark.parametrize("form", [np.asarray, lambda X: X[:, None], lambda X: np.dstack([X, -X])])
def test_series_are_drawn_as_lines(form):
    # The period is the square root of the length, which makes the rows look most like images.
    X = np.sin(np.arange(100) * np.pi / 5 + np.random.default_rng(0).uniform(0, 6, (120, 1)))
    found = report(seeded("SMOTE"), form(X), Y)
    path = re.search(r'class="line thin" d="M(.*?)"', found.to_html())[1]
    steps, depths = np.array(path.split(), float).reshape(-1, 2).T
    assert steps.tolist() == list(range(100))
    assert np.corrcoef(-depths, X[example_rows(found)[0][0]])[0, 1] > 0.999


def test_a_line_breaks_at_a_gap():
    X = np.random.default_rng(0).normal(size=(120, 30, 1))
    X[:, 10:13] = np.nan
    html = report(seeded("SMOTE", missing="keep"), X, Y).to_html()
    path = re.search(r'class="line thin" d="(.*?)"', html)[1]
    assert re.findall(r"M(\d+)", path) == ["0", "13"]


def test_tables_and_embeddings_are_neither_images_nor_series():
    for X in (load_breast_cancer().data[:120], np.random.default_rng(0).normal(size=(120, 64))):
        html = report(seeded("SMOTE"), X, Y).to_html()
        assert "<img" not in html and "line thin" not in html


@pytest.mark.parametrize("shape", [(8, 8), (20, 1)])
def test_a_label_under_a_picture_stays_text(shape):
    X = frame_of(np.random.default_rng(0).normal(size=(120, *shape)))
    X.index = [f'"><u>{i}' for i in range(120)]
    html = report(seeded("SMOTE"), X, Y).to_html()
    assert "tiles wide" in html and "&lt;u&gt;" in html and "<u>" not in html


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler"])
def test_the_rarest_of_ten_classes_have_colours_and_the_rest_are_grey(name, pyplot):
    y = np.repeat(np.arange(10), 60 - 5 * np.arange(10))
    found = report(seeded(name), np.random.default_rng(0).normal(size=(len(y), 3)), y)
    expected = [*(f"class {label}" for label in range(3, 10)), "other classes"]
    plane = found.plot().axes[1]
    handles, legend = plane.get_legend_handles_labels()
    assert legend[:8] == expected
    assert len({tuple(handle.get_facecolor()[0]) for handle in handles[:8]}) == 8
    assert all(f">{text}</text>" in found.to_html() for text in expected)


@pytest.mark.parametrize("name", ["customer_id", "serial"])
def test_an_id_is_no_axis_of_the_picture(name, pyplot):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)).repeat(2, axis=1)).add_prefix("x")
    X[name] = rng.permutation(120) * 1.0
    plane = report(seeded("TomekLinks" if name == "serial" else "SMOTE"), X, Y).plot().axes[1]
    drawn = plane.collections[0].get_offsets().data
    assert plane.get_xlabel() == "principal component 1"
    assert abs(np.corrcoef(drawn.T, X[name][~Y])[2, :2]).max() < 0.5


def test_a_report_of_the_last_release_still_shows(pyplot):
    found = pickle.loads((Path(__file__).parents[1] / "stored/report-0.3.0.pickle").read_bytes())
    assert "<svg" in found.to_html() and "seed, row" in str(found)
    assert found.plot(columns=(1, 0)).axes[1].get_xlabel() == "column 1"
