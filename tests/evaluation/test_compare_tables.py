"""compare on tables that have categories, gaps and vectors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

from gpusmote import ADASYN, SMOTE, SMOTEENN, SMOTEN, SMOTENC, ClusterCentroids, compare, pipeline
from tests.evaluation.helpers import Spy

CV = StratifiedKFold(2)


def boosting(**params):
    return HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5, **params)


def test_the_default_is_smote_with_the_gaps_that_the_classifier_takes(mixed):
    X, y = mixed
    X = X.astype({"city": "category", "size": "category"})
    X.loc[::3, "width"] = X.loc[::7, "city"] = np.nan
    given = {"SMOTE": None, "SMOTEENN": SMOTEENN(random_state=0)}
    for name, sampler in given.items():
        found = compare(boosting(), X, y, sampler, CV, scoring="neg_log_loss").scores
        kept = (SMOTE if sampler is None else SMOTEENN)(random_state=0, missing="keep")
        by_hand = pipeline.make_pipeline(kept, boosting())
        expected = cross_val_score(by_hand, X, y, cv=CV, scoring="neg_log_loss")
        assert_allclose(found[name]["neg_log_loss"], expected)
    assert given["SMOTEENN"].missing == "raise"


def test_infinity_is_still_an_error(blobs):
    X, y = blobs
    X[row := np.flatnonzero(y == 2)[-1], 1] = np.inf
    with pytest.raises(ValueError, match=f"row {row}, column 1"):
        compare(boosting(), X, y, cv=2)


@pytest.mark.parametrize(
    "samplers",
    [None, ADASYN(), SMOTENC("auto"), SMOTENC(["city", "size"]), SMOTENC([1, 3])],
    ids=repr,
)
@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "sparse"])
def test_a_pipelines_encoding_stays_valid(samplers, threshold, mixed, seen):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["city"]),
        (StandardScaler(), ["height", "width"]),
        (OneHotEncoder(), ["size"]),
        sparse_threshold=threshold,
    )
    X, y = mixed
    X.loc[y == 2, "city"] = "Lima"
    compare(make_pipeline(encoder, Spy()), X, y, samplers, cv=2)
    assert sparse.issparse(seen[-1]) == threshold
    train, resampled = (sparse.csr_array(seen[i]).toarray() for i in (-6, -1))
    np.testing.assert_array_equal(resampled[: len(train), :4], train[:, :4])
    assert len(np.unique(resampled[:, 4])) > 1.9 * len(train)
    assert (resampled[-50:, 0] == 1).all()
    for group in (resampled[:, :4], resampled[:, 6:]):
        assert (np.sort(group) == np.eye(group.shape[1])[-1]).all()


def test_a_centroid_has_whole_categories(mixed, seen):
    encoder = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["width"]))
    compare(make_pipeline(encoder, Spy()), *mixed, ClusterCentroids(random_state=0), CV)
    assert len(seen[-1]) < 40
    assert (np.sort(seen[-1][:, :4]) == [0, 0, 0, 1]).all()


@pytest.mark.parametrize("columns", [["height", "city"], ["city"]], ids=["mixed", "categories"])
def test_a_rare_level_keeps_its_share(columns, mixed, seen):
    rng = np.random.default_rng(0)
    X = mixed[0].sample(4000, replace=True, random_state=0, ignore_index=True)
    X = X.assign(height=rng.normal(size=4000), city=np.where(rng.random(4000) < 0.1, "a", "b"))
    encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    compare(make_pipeline(encoder, Spy()), X[columns], np.arange(4000) % 4 == 0, cv=2)
    assert seen[-1][2000:, 0].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("sampler", [SMOTE(), SMOTENC("auto"), SMOTEN()], ids=repr)
def test_an_encoded_frame_keeps_its_names_gaps_and_weights(sampler, mixed):
    fits = []

    class Tree(DecisionTreeClassifier):
        def fit(self, X, y, sample_weight):
            fits.append((X, sample_weight))
            return super().fit(X, y, sample_weight)

    X, y = mixed
    X.loc[::5, "city"] = np.nan
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["city"]), ("passthrough", ["width"]), verbose_feature_names_out=False
    )
    model = make_pipeline(encoder.set_output(transform="pandas"), Tree())
    X = X.assign(width=X["width"].round())
    compare(model, X, y, sampler, CV, params={"tree__sample_weight": y + 1})
    resampled, weights = fits[-1]
    assert list(resampled) == ["city", "width"]
    assert set(resampled["city"].fillna(-1)) == {-1, 0, 1, 2, 3}
    assert np.bincount(weights).tolist() == [0, 75, 75, 75]


@pytest.mark.parametrize("sampler", [SMOTE(), SMOTENC("auto")], ids=repr)
def test_exclude_names_a_column_of_x_if_the_sampler_runs_first(sampler, mixed, seen):
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["city"]), ("passthrough", ["height", "width"])
    )
    model = make_pipeline(encoder, Spy()).set_output(transform="pandas")
    for name in ("height", "passthrough__height"):
        compare(model, *mixed, sampler.set_params(exclude=name), CV)
        assert seen[-1].nunique().tolist() == [4, 108, 225]
    with pytest.warns(UserWarning, match="exclude means 'height'"):
        compare(model, *mixed, sampler.set_params(exclude=0), CV)
    with pytest.raises(ValueError, match=r"exclude names \['x'\](.|\n)*columns of X itself"):
        compare(model, *mixed, sampler.set_params(exclude="x"), CV)


def test_exclude_names_a_column_of_the_output_if_nothing_is_encoded(mixed, seen):
    model = make_pipeline(make_column_transformer(("passthrough", ["height", "width"])), Spy())
    with pytest.raises(ValueError, match=r"exclude names \['height'\](.|\n)*set_output"):
        compare(model, *mixed, SMOTE(exclude="height"), CV)
    model.set_output(transform="pandas")
    compare(model, *mixed, SMOTE(exclude="passthrough__height"), CV)
    assert seen[-1].nunique().tolist() == [108, 225]


def test_a_sampler_that_runs_first_measures_what_the_model_sees(mixed):
    X, y = mixed
    X.loc[::3, "width"] = np.nan
    numbers = make_pipeline(SimpleImputer(), StandardScaler())

    def scores(X):
        first = make_column_transformer((OneHotEncoder(), ["city"]), (numbers, ["height", "width"]))
        found = compare(make_pipeline(first, LogisticRegression()), X, y, cv=CV, scoring="brier")
        return found.scores["SMOTE"]["brier"]

    other_unit_and_junk = X.assign(height=1024 * X["height"], junk=np.arange(215) ** 2 % 97)
    assert_allclose(scores(other_unit_and_junk), scores(X))


@pytest.mark.parametrize("kind", [float, int, str, "array", "function"])
def test_codes_and_functions_that_encode_keep_whole_categories(kind, blobs, seen):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"level": np.arange(215) % 4 * 10, "x": blobs[0][:, 0]})
    first = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    if kind == "function":
        X = X.astype({"level": "category"})
        first = FunctionTransformer(lambda X: pd.get_dummies(X, dtype=float).iloc[:, ::-1].values)
    else:
        X = X.to_numpy() if kind == "array" else X.astype({"level": kind})
    compare(make_pipeline(first, Spy()), X, blobs[1], cv=2)
    assert (np.sort(seen[-1][:, :4]) == [0, 0, 0, 1]).all()
    assert len(np.unique(seen[-1][:, 4])) == 225


@pytest.mark.filterwarnings("error:Because of its")
def test_a_target_encoder_is_fitted_on_original_rows(mixed):
    first = make_column_transformer((TargetEncoder(), ["city"]), ("passthrough", ["width"]))
    found = compare(make_pipeline(first, LogisticRegression()), *mixed, cv=2)
    assert list(found.models["SMOTE"].named_steps)[1] == "sampler"


def test_a_sampler_that_cannot_read_x_runs_after_the_encoder_with_a_warning(mixed):
    first = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["width"]))
    model = make_pipeline(FunctionTransformer(lambda X: X.astype({"width": float})), first, Spy())
    with pytest.warns(UserWarning, match="blends categories.*holds them as text in column 'width'"):
        compare(model, mixed[0].astype({"width": str}), mixed[1], cv=2)
    found = compare(model, mixed[0].assign(notes=[{}] * 215), mixed[1], cv=2)
    assert found.models["SMOTE"][0].exclude == ["size", "notes"]


def test_smoten_runs_after_a_pipeline_that_makes_its_categories(blobs):
    found = compare(make_pipeline(KBinsDiscretizer(encode="ordinal"), Spy()), *blobs, SMOTEN(), CV)
    assert isinstance(found.models["SMOTEN"][1], SMOTEN)


def test_smotenc_may_still_name_positions_of_the_output(mixed, seen):
    first = make_column_transformer((OrdinalEncoder(), ["city"]), ("passthrough", ["width"]))
    compare(make_pipeline(first, Spy()), *mixed, SMOTENC([0]), CV)
    assert [len(np.unique(column)) for column in seen[-1].T] == [4, 225]


def test_a_search_may_impute_and_encode_by_itself(mixed):
    X, y = mixed
    X.loc[::3, "width"] = np.nan
    steps = make_column_transformer((OneHotEncoder(), ["city"]), (SimpleImputer(), ["width"]))
    search = GridSearchCV(make_pipeline(steps, LogisticRegression()), {}, cv=2)
    assert compare(search, X, y, cv=2).scores["SMOTE"]["roc_auc"].min() > 0.6


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_column_of_vectors_scores_as_its_numbers_do(library, blobs):
    (X, y), module = blobs, pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    frame = make({"vector": X[:, :3].tolist(), "number": X[:, 3]})
    model = make_pipeline(StandardScaler(), LogisticRegression())
    assert compare(model, frame, y, cv=2).to_dict() == compare(model, X, y, cv=2).to_dict()


def test_the_advice_on_vectors_beside_other_columns_works(mixed, blobs, seen):
    X, y = mixed[0].assign(vector=list(blobs[0])), mixed[1]
    for table, sampler in ((X, None), (X[["vector", "width"]], SMOTE(exclude=1))):
        with pytest.raises(TypeError, match=r"FunctionTransformer\(numpy.stack\)"):
            compare(LogisticRegression(), table, y, sampler)
    first = make_column_transformer(
        (OneHotEncoder(), ["city"]), (FunctionTransformer(np.stack), "vector")
    )
    for model in (make_pipeline(first, Spy()), GridSearchCV(make_pipeline(first, Spy()), {}, cv=2)):
        compare(model, X, y, cv=2)
        assert (np.sort(seen[-1][:, :4]) == [0, 0, 0, 1]).all()
        assert len(np.unique(seen[-1][:, 7])) == 225


@pytest.mark.parametrize("imputes", [False, True])
def test_horse_colic(imputes, shared_data):
    table = pytest.importorskip("pandas").read_csv(
        shared_data / "horse-colic.csv", header=None, na_values="?"
    )
    y, model, sampler = table.pop(23), boosting(), None
    if imputes:
        model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
        sampler = SMOTE(exclude=[2], random_state=0)
    assert compare(model, table, y, sampler, cv=2).scores["SMOTE"]["roc_auc"].mean() > 0.8
