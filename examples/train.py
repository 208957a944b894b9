"""Train a small network on imbalanced data, with and without balanced batches.

    python examples/train.py [data.csv]

The file has no header, numbers in its columns and the label last. With no file, the task is to
find the eights among scikit-learn's handwritten digits, after most eights have been taken out.
"""

import argparse
from importlib.util import find_spec

import numpy as np
import torch
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from gpusmote import SMOTE

BATCH_SIZE = 128


def arguments():
    parser = argparse.ArgumentParser(description="Compare training with and without SMOTE.")
    parser.add_argument("csv", nargs="?", help="rows of numbers, with the label last")
    parser.add_argument("--epochs", type=int, default=20)
    return parser.parse_args()


def gpu_count():
    """The GPUs that both torch and gpusmote can use: GPU tensors need CuPy."""
    return torch.cuda.device_count() if torch.cuda.is_available() and find_spec("cupy") else 0


def load(path, device):
    """Training and held-out tensors. The label is 1 for the rarest class, and 0 for all others."""
    if path:
        cells = np.loadtxt(path, str, delimiter=",")
        names, counts = np.unique(cells[:, -1], return_counts=True)
        X, y = cells[:, :-1].astype(float), cells[:, -1] == names[counts.argmin()]
    else:
        X, digit = load_digits(return_X_y=True)
        kept = (digit != 8) | (np.arange(len(X)) % 3 == 0)
        X, y = X[kept], digit[kept] == 8
    # Split first: a held-out row must never be a parent.
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)
    scale = StandardScaler().fit(X).transform
    parts = scale(X), y, scale(X_test), y_test
    return [torch.tensor(part, dtype=torch.float32, device=device) for part in parts]


def network(X):
    torch.manual_seed(0)
    layers = torch.nn.Linear(X.shape[1], 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
    return torch.nn.Sequential(*layers).to(X.device)


def contenders(X, y):
    """The same loop serves both: a strategy that asks for no rows gives the data as it is."""
    for name, strategy in (("as it is", {1: int(y.sum())}), ("SMOTE batches", "auto")):
        yield name, SMOTE(sampling_strategy=strategy, random_state=0).batches(X, y, BATCH_SIZE)


def train(model, batches, epochs):
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for epoch in range(epochs):
        batches.set_epoch(epoch)
        for X, y in batches:
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(model(X)[:, 0], y).backward()
            optimiser.step()


def report(name, model, X, y):
    score, y = model(X)[:, 0].detach().cpu().numpy(), y.cpu().numpy()
    print(
        f"{name:14} recall {metrics.recall_score(y, score > 0):.3f}"
        f"  precision {metrics.precision_score(y, score > 0, zero_division=0):.3f}"
        f"  balanced accuracy {metrics.balanced_accuracy_score(y, score > 0):.3f}"
        f"  average precision {metrics.average_precision_score(y, score):.3f}"
    )


def main():
    args = arguments()
    X, y, X_test, y_test = load(args.csv, "cuda" if gpu_count() else "cpu")
    for name, batches in contenders(X, y):
        model = network(X)
        train(model, batches, args.epochs)
        report(name, model, X_test, y_test)


if __name__ == "__main__":
    main()
