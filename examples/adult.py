"""Resampling before the validation split flatters a model: a study on the Adult census data.

    python examples/adult.py [FOLDER] [--splits 10]

FOLDER holds UCI's `adult.data`, and its test file as `adult.test` or `adult-test.csv`. Without it,
the data is fetched from OpenML. The data is by R. Kohavi and B. Becker. This needs pandas.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score
from sklearn.model_selection import train_test_split
from tqdm import trange

from gpusmote import SMOTE, SMOTENC

COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]
CATEGORIES = ["workclass", "education", "marital-status", "occupation", "relationship", "sex"]
METRICS = {
    "accuracy": accuracy_score,
    "precision": precision_score,
    "recall": recall_score,
    "F1": f1_score,
}


def read(folder: Path) -> pd.DataFrame:
    tests = [path for name in ("adult.test", "adult-test.csv") if (path := folder / name).is_file()]
    if not tests or not (folder / "adult.data").is_file():
        raise SystemExit(f"{folder} must hold adult.data, and adult.test or adult-test.csv.")
    return pd.concat(
        [
            pd.read_csv(path, names=COLUMNS, skipinitialspace=True, comment="|")
            for path in (folder / "adult.data", tests[0])
        ],
        ignore_index=True,
    )


def load(folder: Path | None) -> tuple[pd.DataFrame, pd.Series]:
    """Floats and categories, and whether each person earns over $50,000."""
    if folder is None:
        table = datasets.fetch_openml("adult", version=2, as_frame=True).frame
        table = table.rename(columns={"class": "income"})
    else:
        table = read(folder)
    X = table[COLUMNS].drop(columns=["race", "native-country", "income"])
    X[CATEGORIES] = X[CATEGORIES].astype(object).fillna("?")
    X = X.astype({name: "category" if name in CATEGORIES else float for name in X})
    return X, table["income"].astype(str).str.startswith(">50K").astype(int)


def encode(X: pd.DataFrame) -> pd.DataFrame:
    """One-hot floats, with sex as one column."""
    return pd.get_dummies(X.assign(sex=(X["sex"] == "Male") * 1.0), dtype=float)


def one_split(X: pd.DataFrame, y: pd.Series, seed: int) -> list[dict]:
    """Each method's scores on its validation rows, and on the test rows that all share."""

    def split(X: pd.DataFrame, y: pd.Series) -> list:
        return train_test_split(X, y, test_size=0.2, random_state=seed, stratify=y)

    smote = SMOTE(sampling_strategy="100%", random_state=seed)
    smotenc = SMOTENC(CATEGORIES, sampling_strategy="100%", random_state=seed)
    X_rest, X_test, y_rest, y_test = split(X, y)
    X_train, X_valid, y_train, y_valid = split(X_rest, y_rest)
    # The mistake: these validation rows include new rows, and the parents of training rows.
    X_early, X_leaky, y_early, y_leaky = split(*smote.fit_resample(encode(X_rest), y_rest))
    X_mixed, y_mixed = smotenc.fit_resample(X_train, y_train)
    clean = encode(X_valid), y_valid
    methods = {
        "no resampling": ((encode(X_train), y_train), clean),
        "SMOTE after the split": (smote.fit_resample(encode(X_train), y_train), clean),
        "SMOTE before the split": ((X_early, y_early), (X_leaky, y_leaky)),
        "SMOTENC after the split": ((encode(X_mixed), y_mixed), clean),
    }
    scores = []
    for method, (train, valid) in methods.items():
        model = GradientBoostingClassifier(random_state=seed).fit(*train)
        for part, (rows, truth) in {"validation": valid, "test": (encode(X_test), y_test)}.items():
            predicted = model.predict(rows)
            found = {name: 100 * score(truth, predicted) for name, score in METRICS.items()}
            scores.append({"method": method, "part": part, "split": seed, **found})
    return scores


def study(X: pd.DataFrame, y: pd.Series, splits: int) -> pd.DataFrame:
    rows = [row for seed in trange(splits, desc="splits") for row in one_split(X, y, seed)]
    return pd.DataFrame(rows).set_index(["method", "part", "split"])


def summary(scores: pd.DataFrame) -> str:
    """Validation beside test for each metric, and what resampling first changes on each."""
    scores = scores.unstack("part").loc[scores.index.unique("method")]
    scores = scores[[(metric, part) for metric in METRICS for part in ("validation", "test")]]
    gap = scores.loc["SMOTE before the split"] - scores.loc["SMOTE after the split"]
    every = pd.concat([scores, pd.concat({"before less after": gap})])
    grouped = every.groupby(level=0, sort=False)
    cells = grouped.mean().map("{:.2f}".format) + grouped.std().map(" ± {:.2f}".format)
    title = f"Percent, as mean ± standard deviation over {len(gap)} splits"
    return f"{title}\n{cells.rename_axis(index=None, columns=[None, None]).to_string()}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="default: fetch from OpenML")
    parser.add_argument("--splits", type=int, default=10, help="default: 10")
    options = parser.parse_args(arguments)
    if options.splits < 2:
        parser.error("a spread needs --splits of at least 2")
    print(summary(study(*load(options.folder), options.splits)))


if __name__ == "__main__":
    main()
