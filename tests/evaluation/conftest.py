import numpy as np
import pytest

from tests.evaluation.helpers import Boosting, Spy


@pytest.fixture
def fits():
    Boosting.fits.clear()
    return Boosting.fits


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


@pytest.fixture
def blobs():
    """Three overlapping classes of 150, 40 and 25 rows, shuffled."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [150, 40, 25]))
    return rng.normal(size=(len(y), 4)) + y[:, None], y


@pytest.fixture
def mixed(blobs):
    """The same as a frame, with two category columns."""
    pd = pytest.importorskip("pandas")
    (X, y), rng = blobs, np.random.default_rng(1)
    frame = pd.DataFrame(X[:, :2], columns=["height", "width"])
    frame.insert(1, "city", rng.choice(["Oslo", "Rome", "Lima", "Pune"], len(y)))
    return frame.assign(size=rng.choice(["S", "M", "L"], len(y))), y


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")
