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
    assert "cosine" not in found["advice"]  # It would keep the length of the whole row.

    sampler.set_params(exclude=["size"])
    advised = following(findings(sampler, frame, y)["lost unit length"], sampler)
    made = np.stack(advised.fit_resample(frame, y)[0]["vector"])
    assert np.linalg.norm(made, axis=1) == pytest.approx(1)


@pytest.mark.parametrize("library", FRAMES)
def test_ragged_lists_that_are_only_copied(library, blobs):
    X, y = blobs
    tokens = [[7] * (1 + i % 3) for i in range(len(y))]
    frame = FRAMES[library]({"vector": list(X), "tokens": tokens})
    for sampler in (seeded("SMOTE", exclude=["tokens"]), seeded("RandomOverSampler")):
        assert figures(sampler, frame, y) == figures(seeded(type(sampler).__name__), X, y)
    alone = classes(seeded("RandomOverSampler"), FRAMES[library]({"tokens": tokens}), y)
    assert alone[1]["own_near_other_share"] is None
