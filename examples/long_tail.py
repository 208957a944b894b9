"""Long-tailed classes of real text or images: five ways to train the same small network.

    pip install torch transformers
    apt-get install fortunes dataset-fashion-mnist
    python examples/long_tail.py
    python examples/long_tail.py --data fashion

The sentences are the quotations of the `fortune` program, as a pretrained encoder sees them, and
their label is the file that its authors put them in. The largest topic has 20 times the rows of the
smallest. The images are the pixels of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), whose
training set is cut so that the largest class has 100 times the rows of the smallest.

Each random seed chooses its own training rows. All five networks then start from the same weights
and take the same number of steps.
"""

import argparse
import gzip
import itertools
from pathlib import Path

import numpy as np
import torch
from sklearn import metrics
from sklearn.model_selection import train_test_split
from torch.utils.data import BatchSampler

from gpusmote import SMOTE
from gpusmote.torch import BalancedSampler, SMOTELayer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
#: From the largest to the smallest.
TOPICS = "computers politics work science art literature law education food sports medicine pets"
N_RARE = 4
BATCH_SIZE = 128
METHODS = ["no resampling", "class weights", "BalancedSampler", "batches", "SMOTELayer"]
SCORES = ["accuracy", "balanced accuracy", "macro F1", f"recall of {N_RARE} rarest"]


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", choices=["fortunes", "fashion"], default="fortunes")
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--fortunes", type=Path, default="/usr/share/games/fortunes")
    parser.add_argument("--every", type=int, default=1, help="use every n-th row of a class")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()
    if args.data == "fashion" and not args.fashion.is_dir():
        parser.error(f"No {args.fashion}. Install `dataset-fashion-mnist`, or pass --fashion DIR.")
    if args.data == "fortunes" and not (args.fortunes / "computers").exists():
        parser.error(f"{args.fortunes} has no topics. Install `fortunes`, or pass --fortunes DIR.")
    return args


def read_topics(folder, every):
    texts, labels = [], []
    for label, topic in enumerate(TOPICS.split()):
        quotations = (folder / topic).read_text("utf-8", errors="replace").split("\n%\n")
        kept = [text for text in quotations if text.strip()][::every]
        texts += kept
        labels += [label] * len(kept)
    return texts, torch.tensor(labels)


@torch.no_grad()
def encode(texts):
    """A unit vector for each text: the mean over its first 64 tokens."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    vectors = torch.empty(len(texts), encoder.config.hidden_size)
    # Texts of a like length need little padding.
    for rows in torch.tensor([len(text) for text in texts]).argsort().split(64):
        some = [texts[row] for row in rows]
        tokens = tokenizer(some, padding=True, truncation=True, max_length=64, return_tensors="pt")
        states = encoder(**tokens).last_hidden_state
        vectors[rows] = (states * tokens["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(vectors)


def sentence_splits(args):
    """For each random seed, the training X and y, and the held-out X and y."""
    texts, y = read_topics(args.fortunes, args.every)
    X = encode(texts)
    for seed in range(args.seeds):
        # Split first: a held-out row must never be a parent.
        seen, held = train_test_split(range(len(y)), test_size=0.3, stratify=y, random_state=seed)
        yield X[seen], y[seen], X[held], y[held]


def read_images(folder, part):
    def read(name, header):
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header))

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).long()


def image_splits(args):
    """The same, with 6,000 down to 60 training images a class, and the balanced test set."""
    (X, y), (X_test, y_test) = (read_images(args.fashion, part) for part in ("train", "t10k"))
    sizes = np.geomspace(6000, 60, 10).round().astype(int) // args.every
    for seed in range(args.seeds):
        rng = np.random.default_rng(seed)
        kept = [rng.choice(np.flatnonzero(y == c), n, replace=False) for c, n in enumerate(sizes)]
        seen = np.concatenate(kept)
        yield X[seen] / 255, y[seen], X_test / 255, y_test


class Head(torch.nn.Module):
    def __init__(self, n_features, n_classes, smote=None):
        super().__init__()
        self.hidden = torch.nn.Sequential(torch.nn.Linear(n_features, 128), torch.nn.ReLU())
        self.smote = smote
        self.out = torch.nn.Linear(128, n_classes)

    def forward(self, X, y=None):
        h = self.hidden(X)
        if self.smote is not None:
            h, y = self.smote(h, y)
        return self.out(h), y


def epochs(method, X, y, seed, metric):
    """One epoch of batches after another, without end."""
    if method == "batches":
        sampler = SMOTE(metric=metric, small_classes="shrink", random_state=seed)
        yield from itertools.repeat(sampler.batches(X, y, BATCH_SIZE))
    elif method == "BalancedSampler":
        batches = BatchSampler(BalancedSampler(y, random_state=seed), BATCH_SIZE, drop_last=False)
        while True:
            yield ((X[rows], y[rows]) for rows in batches)
    else:
        while True:
            yield ((X[rows], y[rows]) for rows in torch.randperm(len(y)).split(BATCH_SIZE))


def train(method, X, y, seed, steps, metric):
    torch.manual_seed(seed)
    counts = y.bincount()
    smote = SMOTELayer(BATCH_SIZE, class_counts=counts) if method == "SMOTELayer" else None
    loss = torch.nn.CrossEntropyLoss(1 / counts if method == "class weights" else None)
    head = Head(X.shape[1], len(counts), smote)
    optimiser = torch.optim.AdamW(head.parameters(), 1e-3)
    batches = itertools.chain.from_iterable(epochs(method, X, y, seed, metric))
    for X_batch, y_batch in itertools.islice(batches, steps):
        optimiser.zero_grad()
        loss(*head(X_batch, y_batch)).backward()
        optimiser.step()
    return head.eval()


def score(head, X, y):
    predicted = head(X)[0].argmax(1)
    recalls = metrics.recall_score(y, predicted, average=None)
    f1 = metrics.f1_score(y, predicted, average="macro")
    return metrics.accuracy_score(y, predicted), recalls.mean(), f1, recalls[-N_RARE:].mean()


def main():
    args = arguments()
    is_text = args.data == "fortunes"
    splits, metric = (sentence_splits, "cosine") if is_text else (image_splits, "euclidean")
    results = {method: [] for method in METHODS}
    for seed, (X, y, *held_out) in enumerate(splits(args)):
        for method in METHODS:
            head = train(method, X, y, seed, args.steps, metric)
            results[method].append(score(head, *held_out))

    print(f"{len(y):,} training rows; by class: {y.bincount().tolist()}")
    print(f"Held-out scores in percent: mean and standard deviation over {args.seeds} random seeds")
    print(" " * 16 + "".join(f"{name:>20}" for name in SCORES))
    for method, runs in results.items():
        cells = [f"{column.mean():.1f} +- {column.std():.1f}" for column in 100 * np.array(runs).T]
        print(f"{method:16}" + "".join(f"{cell:>20}" for cell in cells))


if __name__ == "__main__":
    main()
