"""Small CSV files, written and read without the product."""

import csv
from pathlib import Path


def column(cells):
    """A file with a column "v" that starts with these cells, and goes on with the first."""
    cells = [*cells, *[cells[0]] * (30 - len(cells))]
    lines = (f'{i},"{cell}",{int(i % 3 == 0)}\n' for i, cell in enumerate(cells))
    return save("n,v,label\n" + "".join(lines))


def save(content, name="in.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(name, separator=","):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))
