"""The report on columns of vectors, against its report on the bare array."""

import json

import numpy as np
import pytest

from gpusmote import SMOTE, report
from tests.reporting.helpers import classes, findings, following, seeded

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}


def figures(sampler, X, y):
    named = ("examples", "findings", "dominant_columns", "broken_constraints")
    return [{k: v for k, v in one.items() if k not in named} for one in classes(sampler, X, y)]


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "RandomOverSampler", "ClusterCentroids"])
@pytest.mark.parametrize("library", FRAMES)
def test_figures_are_those_of_the_bare_array(library, name, blobs):
    X, y = blobs
    frame = FRAMES[library]({"vector": list(X[:, :3]), "size": X[:, 3]})
    assert figures(seeded(name), frame, y) == figures(seeded(name), X, y)


@pytest.mark.parametrize("library", FRAMES)
def test_a_vector_is_shown_in_short_and_its_numbers_have_names(library, blobs):
    X, y = blobs[0] * [1, 1, 500, 1], blobs[1]
    found = report(SMOTE(random_state=0), FRAMES[library]({"vector": list(X)}), y)
    facts = json.loads(json.dumps(found.to_dict()))
    example = facts["classes"][1]["examples"][0]
    assert example["seed"] == [X[example["seed_row"]].tolist()]
    assert ", … 2 more]" in str(found)
    assert facts["findings"][0]["columns"] == ["vector[2]"]
    assert ">vector[3]</text>" in found.to_html(["vector[0]", "vector[3]"])


def test_unit_vectors_alone_and_beside_numbers(blobs):
    X, y = blobs[0] / np.linalg.norm(blobs[0], axis=1, keepdims=True), blobs[1]
    frame, sampler = pd.DataFrame({"vector": list(X), "size": blobs[0][:, 0]}), seeded("SMOTE")
    found = findings(sampler, frame, y)["lost unit length"]
    assert found["columns"] == ["vector"]
    advised = following(found, sampler)
    made = np.stack(advised.fit_resample(frame, y)[0]["vector"])
    assert np.linalg.norm(made, axis=1) == pytest.approx(1)
    assert "lost unit length" not in findings(advised, frame, y)


def test_cosine_is_not_advised_for_a_length_that_it_would_not_keep(blobs):
    X, y = blobs[0] / np.linalg.norm(blobs[0], axis=1, keepdims=True), blobs[1]
    frame = pd.DataFrame({"vector": list(X[:, :3]), "size": X[:, 3]})
    assert "cosine" not in findings(seeded("SMOTE"), frame, y)["lost unit length"]["advice"]


def test_under_cosine_a_vector_weighs_as_one_column():
    rng, y = np.random.default_rng(0), np.arange(400) % 4 == 0
    frame = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))
    frame["vector"] = list(rng.normal(size=(400, 64)))
    sampler = seeded("SMOTE", metric="cosine")
    assert "dominant column" not in findings(sampler, frame, y)
    assert findings(sampler, frame.assign(b=frame.b * 100), y)["dominant column"]["columns"] == [
        "b"
    ]


@pytest.mark.parametrize("library", FRAMES)
def test_ragged_lists_that_are_only_copied(library, blobs):
    X, y = blobs
    tokens = [[7] * (1 + i % 3) for i in range(len(y))]
    frame = FRAMES[library]({"vector": list(X), "tokens": tokens})
    for sampler in (seeded("SMOTE", exclude=["tokens"]), seeded("RandomOverSampler")):
        assert figures(sampler, frame, y) == figures(seeded(type(sampler).__name__), X, y)
    alone = classes(seeded("RandomOverSampler"), FRAMES[library]({"tokens": tokens}), y)
    assert alone[1]["own_near_other_share"] is None
