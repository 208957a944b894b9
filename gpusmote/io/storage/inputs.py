"""Turns the names of inputs (files, folders, globs and URLs) into the parts of one data set."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote

from gpusmote.io.notices import Refusal
from gpusmote.io.options import FileOptions
from gpusmote.io.source import Part
from gpusmote.io.storage import folders
from gpusmote.io.storage.buckets import BucketPath, Place, download
from gpusmote.io.storage.names import CSV, file_format, named_format, place_of
from gpusmote.io.storage.versions import refuse_unfinished

_WILDCARD = re.compile(r"[*?[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Inputs:
    """The files to read: each name's in turn, and those of a folder or a glob in order of path."""

    def __init__(self, options: FileOptions) -> None:
        #: The files and folders that were named or matched, and the files in them.
        self.named: list[Place] = []
        self.files: list[Place] = []
        #: For each name, the deepest folder that it spells out.
        self._roots: list[Place] = []
        for name in options.input:
            self._add(name, several=len(options.input) > 1)
        first, others = options.input[0], len(options.input) - 1
        #: What messages call the data set.
        self.name = f"{first} and {others} more" if others else first
        if not self.files:
            raise Refusal(f"{self.name} has no data files")
        if len(self.files) > 1 or self.files != self.named:
            folders.refuse_inside_table(self._roots)
        if twice := [name for name, count in Counter(map(_full, self.files)).items() if count > 1]:
            raise Refusal(f"{twice[0]} is named twice, so its rows would be read twice")
        self.formats = self._find_formats(options.format)
        if self.formats[0] == "npy":
            self._add_labels(options.target)

    def _add(self, name: str, several: bool) -> None:
        """A name that exists is taken literally, whatever characters it has."""
        place = place_of(name)
        if several and not named_format(place) and folders.is_marker(place) and _is_empty(place):
            return  # The shell's * matches markers such as _SUCCESS.
        if place.is_file() or place.is_dir():
            root, found = place if place.is_dir() else place.parent, [place]
        elif place.exists():
            raise Refusal(f"{place} is not a plain file")
        elif _WILDCARD.search(name):
            root, patterns = place, list[str]()
            while _WILDCARD.search(str(root)) and not root.is_dir():
                root, patterns = root.parent, [root.name, *patterns]
            if not (found := sorted(folders.matching(root, patterns), key=_levels)):
                raise Refusal(f"no file matches {name}")
        else:
            raise Refusal(f"{place} does not exist")
        self._roots.append(root)
        self.named += found
        files = list(dict.fromkeys(file for match in found for file in folders.data_files(match)))
        if files != [place]:
            refuse_unfinished(files)
        self.files += files

    def _find_formats(self, given: str | None) -> list[str]:
        """In a folder, a file with no extension is Parquet, as Hive writes it."""
        named = set(self.named)
        formats = [file_format(f, given, None if f in named else "parquet") for f in self.files]
        for file, kind in zip(self.files[1:], formats[1:], strict=True):
            if (kind in CSV) != (formats[0] in CSV):
                raise Refusal(
                    f"only one of {self.files[0]} and {file} is CSV; name the files of one format, "
                    "as with a glob such as 'FOLDER/*.csv'"
                )
            if "npy" in (kind, formats[0]):
                raise Refusal(f"a .npy input is a single file, but {self.name} has several")
        return formats

    def _add_labels(self, name: str) -> None:
        labels = place_of(name)
        if not labels.is_file():
            raise Refusal(f"for a .npy input, --target is the file of labels; {labels} is not one")
        self.named.append(labels)
        self.files.append(labels)
        self.formats.append("npy")

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each file."""
        return {str(file): _size(file) for file in self.files}

    def fetch(self, scratch: Callable[[], Path]) -> list[Part]:
        """The parts as local files. Those in a bucket are copied into the folder of ``scratch``."""
        remote = [file for file in self.files if isinstance(file, BucketPath)]
        copies: dict[BucketPath, Path] = {}
        if remote:
            folder, size = scratch(), sum(file.info.size for file in remote)
            if size > (free := shutil.disk_usage(folder).free):
                raise Refusal(
                    f"{self.name} has {size / 1e6:,.1f} MB, but {folder.parent} has room for "
                    f"{free / 1e6:,.1f} MB; set TMPDIR to a larger folder"
                )
            copies = {file: folder / str(number) for number, file in enumerate(remote)}
            download(copies)
        # The folders that all the names share give no columns.
        levels = zip(*map(_levels, self._roots), strict=False)
        shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
        parts = []
        for file, kind in zip(self.files, self.formats, strict=True):
            local = copies[file] if isinstance(file, BucketPath) else file
            parts.append(Part(str(file), local, kind, _keys(_levels(file)[shared:-1])))
        return parts


def _is_empty(place: Place) -> bool:
    return place.is_file() and not _size(place)


def _size(file: Place) -> int:
    return file.info.size if isinstance(file, BucketPath) else file.stat().st_size


def _full(place: Place) -> str:
    return str(place) if isinstance(place, BucketPath) else Path(os.path.abspath(place)).as_posix()


def _levels(place: Place) -> list[str]:
    return _full(place).rstrip("/").split("/")


def _keys(levels: Sequence[str]) -> dict[str, str | None]:
    """The values that ``key=value`` folders give."""
    pairs = [map(unquote, level.split("=", 1)) for level in levels if "=" in level]
    return {key: None if value == _NULL_PARTITION else value for key, value in pairs}
