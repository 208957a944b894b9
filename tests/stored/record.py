"""Stores what the installed release makes of each case: ``python tests/stored/record.py``."""

import itertools
import pickle
from pathlib import Path

from cases import BATCH_SIZE, CASES, OVER_SAMPLERS, SOME, columns, numbers, served
from sklearn.naive_bayes import GaussianNB

import gpusmote

PROTOCOL = 4


def fitted(case):
    sampler = case.make()
    X, y = sampler.fit_resample(*case.data())
    return {
        "pickle": pickle.dumps(sampler, PROTOCOL),
        "attributes": sorted(name for name in vars(sampler) if not name.startswith("_")),
        "provenance": [column[SOME].copy() for column in sampler.provenance_],
        "output": [column[SOME].copy() for column in (*columns(X), y)],
    }


def checkpoint(case):
    """The state with three batches of epoch 1 to go, and what those held."""
    batches = case.make().batches(*case.data(), BATCH_SIZE)
    batches.set_epoch(1)
    done, provenance, under_way = len(batches) - 3, batches.provenance(), iter(batches)
    for _ in itertools.islice(under_way, done):
        pass
    return {
        "state": batches.state_dict(),
        "provenance": [column[done * BATCH_SIZE :].copy() for column in provenance],
        "output": served(under_way),
    }


def classifier():
    X, y = numbers()
    model = gpusmote.ResampledClassifier(CASES["SMOTEENN"].make(), GaussianNB()).fit(X, y)
    return {"pickle": pickle.dumps(model, PROTOCOL), "predictions": model.predict(X)}


if __name__ == "__main__":
    stored = {
        "samplers": {name: fitted(case) for name, case in CASES.items()},
        "checkpoints": {name: checkpoint(CASES[name]) for name in OVER_SAMPLERS},
        "classifier": classifier(),
    }
    with Path(__file__).with_name(f"release-{gpusmote.__version__}.pickle").open("xb") as file:
        pickle.dump(stored, file, PROTOCOL)
