"""The Adult example, on made-up rows of the same form."""

import importlib.util
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

pd = pytest.importorskip("pandas")
spec = importlib.util.spec_from_file_location(
    "adult", Path(__file__).parents[2] / "examples" / "adult.py"
)
adult = importlib.util.module_from_spec(spec)
spec.loader.exec_module(adult)


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 1500
    made = pd.DataFrame({name: rng.integers(50, size=n) for name in adult.COLUMNS})
    for name in (*adult.CATEGORIES, "race", "native-country"):
        made[name] = rng.choice(["Male", "Female"] if name == "sex" else ["a", "b", "?"], n)
    return made.assign(income=rng.choice(["<=50K", ">50K"], n, p=[0.75, 0.25]))


@pytest.fixture
def folder(table, tmp_path):
    lines = [", ".join(map(str, row)) for row in table.to_numpy()]
    (tmp_path / "adult.data").write_text("\n".join(lines[:1000]) + "\n\n")
    (tmp_path / "adult.test").write_text("|1x3 Cross validator\n" + ".\n".join(lines[1000:]) + ".")
    return tmp_path


def test_openml_gives_what_the_files_give(table, folder, monkeypatch):
    frame = table.replace("?", np.nan).astype(dict.fromkeys(adult.CATEGORIES, "category"))
    fetched = SimpleNamespace(frame=frame.rename(columns={"income": "class"}))
    monkeypatch.setattr(adult.datasets, "fetch_openml", lambda *_, **__: fetched)
    (X, y), (X_files, y_files) = adult.load(None), adult.load(folder)
    assert adult.encode(X).equals(adult.encode(X_files))
    assert y.tolist() == y_files.tolist() == (table["income"] == ">50K").tolist()


def test_only_resampling_first_finds_a_signal_in_noise(folder, monkeypatch):
    monkeypatch.setattr(adult, "GradientBoostingClassifier", lambda **_: KNeighborsClassifier(1))
    scores = adult.study(*adult.load(folder), splits=3)
    recall = scores["recall"].groupby(["method", "part"]).mean()
    assert recall.pop(("SMOTE before the split", "validation")) > 65
    assert recall.max() < 50
    assert "before less after" in adult.summary(scores)


def test_the_real_files(shared_data):
    X, y = adult.load(shared_data)
    assert (adult.encode(X).shape, y.sum()) == ((48_842, 60), 11_687)


def test_a_wrong_folder(tmp_path):
    with pytest.raises(SystemExit, match=r"must hold adult\.data"):
        adult.main([str(tmp_path)])
