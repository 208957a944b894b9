"""What users stored with a release still opens, and means the same."""

import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import gpusmote
from gpusmote import SMOTE, ResampledClassifier, migration

from .stored import cases
from .stored.cases import BATCH_SIZE, CASES, SOME

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

STORED = Path(__file__).with_name("stored")
#: What ``stored/record.py`` wrote under each release.
RELEASES = {file.stem: pickle.loads(file.read_bytes()) for file in sorted(STORED.glob("release-*"))}
PUBLIC = {(getattr(gpusmote, name).__module__, name) for name in gpusmote.__all__}


def each(part):
    entries = [
        pytest.param(CASES[name], stored, id=f"{release}-{name}")
        for release, parts in RELEASES.items()
        for name, stored in parts[part].items()
    ]
    return pytest.mark.parametrize(("case", "stored"), entries)


def assert_same_columns(found, expected, sampler=None):
    for got, want in zip(found, expected, strict=True):
        if getattr(sampler, "shrinkage", None):  # Its noise comes from SciPy.
            assert_allclose(got, want, rtol=1e-12)
        else:
            assert_array_equal(got, want)


def gpusmote_names(pickled):
    """The module and name of each class or function of gpusmote that a pickle looks up."""
    names = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Reader(io.BytesIO(pickled)).load()
    return {(module, name) for module, name in names if module.startswith("gpusmote")}


def test_old_samplers_of_the_first_release():
    X, y, fitted = pickle.loads((STORED / "samplers-0.1.0.pickle").read_bytes())
    assert len(fitted) >= 9
    for sampler, output, provenance in fitted:
        assert_array_equal(sampler.provenance_, provenance)
        assert_same_columns([sampler.fit_resample(X, y)[0]], [output], sampler)


@each("samplers")
def test_old_samplers_open_whole(case, stored):
    loaded = pickle.loads(stored["pickle"])
    for sampler in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same_columns([part[SOME] for part in sampler.provenance_], stored["provenance"])
        assert [name for name in stored["attributes"] if not hasattr(sampler, name)] == []
        assert type(sampler) is type(case.make())
        assert sampler.get_params().keys() == case.make().get_params().keys()


@each("samplers")
@pytest.mark.filterwarnings("ignore:.*would remove every row")
def test_a_loaded_sampler_makes_its_rows_again(case, stored):
    sampler = pickle.loads(stored["pickle"])
    if "random_state" in sampler.get_params():  # A generator was stored after it had been used.
        sampler.random_state = case.make().random_state
    X, y = sampler.fit_resample(*case.data())
    if case.spared is not None and case.spared not in stored["output"][-1]:
        assert (y == case.spared).sum() == (case.data()[1] == case.spared).sum()
        X, y = X[y != case.spared], y[y != case.spared]
    assert_array_equal(y[SOME], stored["output"][-1])
    if case.pinned:
        found = [column[SOME] for column in cases.columns(X)]
        assert_same_columns(found, stored["output"][:-1], sampler)


@each("checkpoints")
def test_a_checkpoint_resumes_at_its_position(case, stored):
    sampler = case.make()
    batches = sampler.batches(*case.data(), BATCH_SIZE)
    with warnings.catch_warnings(action="error" if case.pinned else "ignore"):
        batches.load_state_dict(stored["state"])
    assert batches.epoch == 1
    provenance, found = batches.provenance(), cases.served(batches)
    synthetic = stored["provenance"][-1]
    assert_array_equal(provenance.synthetic, synthetic)
    assert_array_equal(found[-1], stored["output"][-1])
    rows = slice(None) if case.pinned else ~synthetic
    for got, want in ((provenance, stored["provenance"]), (found, stored["output"])):
        assert_same_columns([c[rows] for c in got], [c[rows] for c in want], sampler)


@each("checkpoints")
def test_a_checkpoint_notices_other_data(case, stored):
    X, y = case.data()
    order = np.arange(len(y))
    rare = np.flatnonzero(y == y[np.argmin([(y == label).sum() for label in y[:90]])])
    order[rare] = np.roll(rare, 1)
    others = [(X[:-1], y[:-1]), (X, np.roll(y, 1))]
    # A random sampler's plan depends on the labels alone.
    reads_rows = not isinstance(
        case.make(), (gpusmote.RandomOverSampler, gpusmote.RandomUnderSampler)
    )
    if reads_rows and case.make().sampling_strategy == "auto":
        others.append((X.iloc[order] if hasattr(X, "iloc") else X[order], y))
    for other in others:
        with warnings.catch_warnings(action="ignore"):
            batches = case.make().batches(*other, BATCH_SIZE)
        # An older state cannot tell other data from older rules.
        if stored["state"].get("rules") != batches.state_dict()["rules"]:
            with pytest.warns(UserWarning, match="Make sure that X, y"):
                batches.load_state_dict(stored["state"])
        else:
            with pytest.raises(ValueError, match="saved for other rows"):
                batches.load_state_dict(stored["state"])


@pytest.mark.parametrize("release", RELEASES)
def test_old_classifiers_predict_the_same(release):
    stored, (X, y) = RELEASES[release]["classifier"], cases.numbers()
    model = pickle.loads(stored["pickle"])
    assert_array_equal(model.predict(X), stored["predictions"])
    assert_array_equal(model.sampler_.provenance_, model.fit(X, y).sampler_.provenance_)


@pytest.mark.parametrize("release", RELEASES)
def test_old_svms_still_take_sparse_rows(release):
    loaded = pickle.loads(RELEASES[release]["samplers"]["SVMSMOTE, sparse"]["pickle"])
    X, y = cases.sparse_numbers()
    for sampler in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert (sampler.svm_estimator_.predict(X) == y).mean() > 0.7


def test_the_pickles_above_open_once_the_classes_they_name_are_gone(tmp_path):
    """In a copy of the package, those classes get other names, and their modules too."""
    package = shutil.copytree(Path(gpusmote.__file__).parent, tmp_path / "gpusmote")
    for file in list(package.rglob("*.py")):
        text = file.read_text("utf-8")
        if file.name != "migration.py":
            text = re.sub(r"\b(Plan|Selection|DenseSVC)\b", r"Other\1", text)
        text = re.sub(r'\.(plan|dense_svc)( import|")', r".other_\1\2", text)
        file.write_text(text, "utf-8")
        if file.stem in ("plan", "dense_svc"):
            file.rename(file.with_stem(f"other_{file.stem}"))
    shutil.copytree(STORED, tmp_path / "tests" / "stored")
    shutil.copy(__file__, tmp_path / "tests")
    (tmp_path / "tests" / "__init__.py").touch()
    # An editable install would otherwise supply the modules that the copy lacks.
    command = [sys.executable, "-S", "-m", "pytest", "-q", "-k", "test_old_"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_provenance_of_an_old_release_opens_with_no_sampler_imported():
    pickled = b"cgpusmote.plan\nProvenance\n(I1\nI2\nI3\nI4\ntR."
    code = f"import pickle; assert pickle.loads({pickled!r}).step == 3"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", CASES)
def test_a_new_pickle_names_only_public_classes(name):
    sampler = CASES[name].make()
    sampler.fit_resample(*CASES[name].data())
    pickled = pickle.dumps(sampler)
    assert (type(sampler).__module__, type(sampler).__name__) in gpusmote_names(pickled)
    assert gpusmote_names(pickled) <= PUBLIC
    assert_array_equal(pickle.loads(pickled).provenance_, sampler.provenance_)


def test_a_new_classifier_names_only_public_classes_and_suits_joblib(tmp_path):
    model = ResampledClassifier(SMOTE(), LogisticRegression()).fit(*cases.numbers())
    assert {name for _, name in gpusmote_names(pickle.dumps(model))} == {
        "ResampledClassifier",
        "SMOTE",
    }
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert isinstance(loaded.estimator_.coef_, np.memmap)
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.sampler_.provenance_, model.sampler_.provenance_)


@pytest.mark.parametrize("estimator", [SMOTE(), ResampledClassifier(None, None)])
def test_a_newer_format_is_refused(estimator, monkeypatch):
    newer = migration.FORMAT + 1
    with monkeypatch.context() as patch:
        patch.setattr(migration, "FORMAT", newer)
        pickled = pickle.dumps(estimator)
    with pytest.raises(ValueError, match=f"in format {newer} by a newer gpusmote.*Upgrade"):
        pickle.loads(pickled)


def test_a_run_that_began_under_the_old_default_amount_keeps_it_in_later_states():
    case, state = CASES["SMOTER"], RELEASES["release-0.3.0"]["checkpoints"]["SMOTER"]["state"]
    first, second = (case.make().batches(*case.data(), BATCH_SIZE) for _ in range(2))
    assert len(first) == 8
    first.load_state_dict(state)
    second.load_state_dict(first.state_dict())
    assert len(first) == len(second) == 12
    assert_same_columns(cases.served(second), cases.served(first))


@pytest.mark.parametrize("name", ["SMOTE, times", "SMOTE, mixed"])
def test_the_last_release_with_no_default_scale_has_the_rows_of_scale_none(name):
    case, stored = CASES[name], RELEASES["release-0.4.0"]
    loaded = pickle.loads(stored["samplers"][name]["pickle"])
    assert loaded.scale is None
    batches, stored = loaded.batches(*case.data(), BATCH_SIZE), stored["checkpoints"][name]
    with warnings.catch_warnings(action="error"):
        batches.load_state_dict(stored["state"])
    assert_same_columns(cases.served(batches), stored["output"])


@pytest.mark.parametrize("later", [0, 1])
def test_a_state_of_these_rules_or_later_ones_must_match(later):
    batches = SMOTE().batches(*cases.numbers(), BATCH_SIZE)
    state = batches.state_dict()
    with pytest.raises(ValueError, match="saved for other rows"):
        batches.load_state_dict(state | {"rules": state["rules"] + later, "plan": "other"})


@pytest.mark.parametrize("edition", [{}, {"rules": 1}])
@pytest.mark.parametrize("position", [32, 160])
@pytest.mark.parametrize("sampler", [gpusmote.SMOTER(), SMOTE()])
def test_an_old_state_of_other_rows_resumes_within_its_epoch(sampler, position, edition):
    X, y = cases.numbers()
    y = X[:, 0] if isinstance(sampler, gpusmote.SMOTER) else y
    batches = sampler.batches(X, y, BATCH_SIZE)
    state = batches.state_dict() | {"epoch": 3, "position": position, "plan": "older"}
    del state["rules"]
    n_rows = len(batches.provenance().seed)
    with pytest.warns(UserWarning, match="saved by an earlier"):
        batches.load_state_dict(state | edition)
    assert batches.epoch == 3
    assert sum(len(rows) for rows, _ in batches) == max(n_rows - position, 0)
    assert sum(len(rows) for rows, _ in batches) == n_rows
