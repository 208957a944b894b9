"""XGBoost, LightGBM, CatBoost and skorch validate on original rows that no new row came from."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gpusmote import (
    MLSMOTE,
    SMOTE,
    SMOTER,
    Pipeline,
    RandomOverSampler,
    ResampledClassifier,
    compare,
    make_pipeline,
)

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
catboost = pytest.importorskip("catboost")
skorch = pytest.importorskip("skorch")
torch = pytest.importorskip("torch")
pd = pytest.importorskip("pandas")

pytestmark = [
    pytest.mark.needs("catboost", "lightgbm", "skorch", "xgboost"),
    pytest.mark.filterwarnings("error:Because of its"),
]

XGB = functools.partial(xgboost.XGBClassifier, n_estimators=80, n_jobs=1)
LGBM = functools.partial(lightgbm.LGBMClassifier, n_estimators=80, n_jobs=1, verbose=-1)
QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
CAT = functools.partial(catboost.CatBoostClassifier, 80, 0.3, 4, border_count=16, **QUIET)
STOPPING = {
    "xgboost": lambda: XGB(early_stopping_rounds=5),
    "lightgbm": lambda: LGBM(early_stopping_rounds=5),
    "catboost": lambda: CAT(early_stopping_rounds=5),
    "catboost's share": lambda: CAT(early_stopping_rounds=5, eval_fraction=0.2),
}


def noise(n=1500):
    X = np.random.default_rng(0).normal(size=(n, 20)).astype(np.float32)
    return X, (np.arange(n) % 10 == 0).astype(np.int64)


def after(sampler, model, **settings):
    return Pipeline([("smote", sampler), ("model", model)], **settings)


def losses(model):
    """The validation loss after each round."""
    *_, last = model.evals_result_.values()
    return next(iter(last.values()))


@pytest.mark.parametrize("name", STOPPING)
def test_a_booster_validates_on_original_rows(name):
    model = after(SMOTE(random_state=0), STOPPING[name]())
    before = model[-1].get_params()
    for _ in range(2):
        # Guessing has a loss of 0.325. On relatives of the training rows it would fall far below.
        assert min(losses(model.fit(*noise())[-1])) > 0.3
    assert repr(model[-1].get_params()) == repr(before)
    assert b"gpusmote" not in pickle.dumps(model.to_sklearn())


@pytest.mark.filterwarnings("error:.*is deprecated.*eval_X")
def test_other_ways_to_ask_for_early_stopping():
    (X, y), words = noise(), np.array(["usual", "rare"])
    for last, labels, params in [
        (XGB(callbacks=[xgboost.callback.EarlyStopping(rounds=5)]), y, {}),
        (LGBM(), words[y], {"callbacks": [lightgbm.early_stopping(5, verbose=False)]}),
        (LGBM(n_iter_no_change=5), words[y], {}),
        (CAT(), words[y], {"early_stopping_rounds": 5}),
    ]:
        model = ResampledClassifier(SMOTE(random_state=0), last).fit(X, labels, **params)
        assert min(losses(model.estimator_)) > 0.3


def test_a_selector_never_sees_the_validation_rows():
    X, y = np.random.default_rng(0).normal(size=(1000, 3000)), np.arange(1000) % 5 == 0
    last = XGB(early_stopping_rounds=10, eval_metric="auc")
    make_pipeline(SelectKBest(k=30), SMOTE(random_state=0), last).fit(X, y)
    assert np.mean(losses(last)) < 0.65


@pytest.mark.parametrize("n_positive", [9, 200])
def test_few_positives_or_few_groups_of_them_are_held_out(n_positive):
    X, y = noise()[0], np.arange(1500) < n_positive
    groups = np.arange(1500) // 50 if n_positive == 200 else None
    last = LGBM(early_stopping_rounds=5, metric="auc")
    after(SMOTE(random_state=0), last).fit(X, y, groups=groups)
    assert min(losses(last)) < 1


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_validation_rows_have_the_users_weights_alone(name):
    (X, y), weights = noise(400), np.arange(1.0, 401)
    sampler = RandomOverSampler(random_state=0)
    seen = []
    recorder = FunctionTransformer(lambda X: seen.append(X) or X)
    model = make_pipeline(recorder, sampler, STOPPING[name]())
    model.fit(X, y, **{f"{model.steps[-1][0]}__sample_weight": weights})
    is_held = np.isin(X[:, 0], seen[-1][:, 0])
    predicted = model.predict_proba(X[is_held])[:, 1]
    expected = log_loss(y[is_held], predicted, sample_weight=weights[is_held])
    assert min(losses(model[-1])) == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_booster_inside_one_versus_rest_gets_one_true_message(name):
    X, y = noise(300)[0], np.arange(300) % 7 % 3
    with pytest.raises(ValueError, match="Put OneVsRestClassifier outside"):
        after(SMOTE(), OneVsRestClassifier(STOPPING[name]())).fit(X, y)
    assert len(OneVsRestClassifier(after(SMOTE(), STOPPING[name]())).fit(X, y).predict(X)) == 300


def test_no_row_is_held_out_of_a_booster_that_does_not_stop():
    for last in (XGB(n_estimators=2), LGBM(n_estimators=2), CAT()):
        assert len(after(SMOTE(), last).fit(*noise(200))[0].provenance_.seed) == 360


def test_a_regressor_and_sets_of_labels():
    X, _ = noise()
    last = xgboost.XGBRegressor(n_estimators=80, early_stopping_rounds=5, n_jobs=1)
    assert len(losses(after(SMOTER(random_state=0), last).fit(X[:, 1:], np.exp(X[:, 0]))[-1])) < 25
    model = after(MLSMOTE(random_state=0), XGB(early_stopping_rounds=5))
    assert len(losses(model.fit(X[:, 3:], X[:, :3] > [0, 0, 1])[-1])) < 25


def test_catboost_reads_the_categories_of_held_out_rows():
    X, y = noise(400)
    frame = pd.DataFrame({"x": X[:, 0], "city": np.where(y, "Oslo", "Rome")})
    model = after(SMOTE(), CAT(eval_fraction=0.2, cat_features=["city"])).fit(frame, y)
    assert min(losses(model[-1])) < 0.1


def test_whole_groups_are_held_out():
    groups = np.arange(1500) // 10
    X, y = noise(150)[0][groups] + 0.01 * noise()[0], (groups % 5 == 0) * 1
    model = after(SMOTE(random_state=0), XGB(early_stopping_rounds=5))
    assert min(losses(model.fit(X, y)[-1])) < 0.1
    assert min(losses(model.fit(X, y, groups=groups)[-1])) > 0.4


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_the_users_own_eval_set(name):
    X, y = noise(500)
    X, (X_own, y_own) = 100 * X + y[:, None] * 50, (100 * X[:99], y[:99])
    scaler = StandardScaler().fit(X)
    resampled = SMOTE(random_state=0).fit_resample(scaler.transform(X), y)
    for transform_input, X_seen in [(None, X_own), (["eval_set"], scaler.transform(X_own))]:
        steps = [("scale", StandardScaler()), *after(SMOTE(random_state=0), STOPPING[name]()).steps]
        model = Pipeline(steps, transform_input=transform_input)
        model.fit(X, y, model__eval_set=[(X_own, y_own)])
        expected = losses(STOPPING[name]().fit(*resampled, eval_set=[(X_seen, y_own)]))
        assert_allclose(losses(model[-1]), expected)
    if name == "xgboost":
        with config_context(enable_metadata_routing=True):
            model[-1].set_fit_request(eval_set=True)
            assert_allclose(losses(model.fit(X, y, eval_set=[(X_own, y_own)])[-1]), expected)


@pytest.mark.parametrize("name", STOPPING)
def test_compare_stops_every_method_early(name):
    (X, y), cv = noise(600), StratifiedKFold(2)
    X[:, 0] += 2 * y
    found = compare(STOPPING[name](), X, y, cv=cv, scoring="roc_auc")
    for method, model in found.models.items():
        expected = cross_val_score(model, X, y, cv=cv, scoring="roc_auc", error_score="raise")
        assert_allclose(found.scores[method]["roc_auc"], expected)
        assert expected.mean() > 0.7


def test_a_search_may_try_no_sampler():
    (X, y), model = noise(300), after(SMOTE(), XGB(early_stopping_rounds=2))
    search = GridSearchCV(model, {"smote": [SMOTE(), "passthrough"]}, cv=2, error_score="raise")
    assert np.isfinite(search.fit(X, y).cv_results_["mean_test_score"]).all()
    search = GridSearchCV(model[-1], {"max_depth": [1]}, cv=2)
    assert np.isfinite(compare(search, X, y, cv=2).to_frame()["roc_auc"]).all()


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        (XGB, {"scale_pos_weight": 12}),
        (LGBM, {"is_unbalance": True}),
        (CAT, {"auto_class_weights": "Balanced"}),
    ],
    ids=["xgboost", "lightgbm", "catboost"],
)
def test_remedies_start_from_no_weights(kind, weights):
    weighted, plain = (
        compare(kind(**own), *noise(200), cv=2, scoring="brier").to_dict() for own in (weights, {})
    )
    assert weighted.pop("no resampling") != plain.pop("no resampling")
    assert weighted == plain


def test_a_model_that_is_out_of_reach_gets_a_warning():
    with pytest.warns(UserWarning, match="Pass eval_fraction=0"):
        after(SMOTE(), VotingClassifier([("a", CAT(eval_fraction=0.2))])).fit(*noise(200))


def net(**settings):
    torch.manual_seed(0)
    layers = torch.nn.Linear(20, 128), torch.nn.ReLU(), torch.nn.Linear(128, 2)
    return skorch.NeuralNetClassifier(
        torch.nn.Sequential(*layers),
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        iterator_train__shuffle=True,
        verbose=0,
        **{"max_epochs": 10} | settings,
    )


def test_skorch_validates_on_original_rows():
    (X, y), auc = noise(), [skorch.callbacks.EpochScoring("roc_auc")]
    leaky = net(callbacks=auc).fit(*SMOTE(random_state=0).fit_resample(X, y))
    assert leaky.history[-1, "roc_auc"] > 0.9
    model = after(SMOTE(random_state=0), net(callbacks=auc)).fit(X, y)
    assert model[-1].history[-1, "roc_auc"] < 0.65
    assert len(model[0].provenance_.seed) == 2 * 1080
    assert model[-1].train_split.cv == 5
    assert_array_equal(pickle.loads(pickle.dumps(model.to_sklearn())).predict(X), model.predict(X))


def test_skorchs_other_splits():
    X, y = noise(200)
    own = skorch.dataset.Dataset(X[:7], y[:7])
    from skorch.helper import predefined_split

    for split in (None, predefined_split(own)):
        model = after(SMOTE(), net(max_epochs=1, train_split=split)).fit(X, y)
        assert len(model[0].provenance_.seed) == 360
    with pytest.warns(UserWarning, match="Pass train_split=None"):
        split = skorch.dataset.ValidSplit(StratifiedKFold(2))
        clone(model).set_params(model__train_split=split).fit(X, y)
    assert np.isfinite(compare(net(max_epochs=1), X, y, cv=2).to_frame()["roc_auc"]).all()
