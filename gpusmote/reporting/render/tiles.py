"""Draws the small pictures that a page sets side by side: histograms, thumbnails and lines."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Sequence
from html import escape

import numpy as np

from gpusmote.reporting.measure.histograms import Histogram
from gpusmote.reporting.measure.rows import shares_of_range
from gpusmote.reporting.measure.signals import Signals
from gpusmote.reporting.render.markup import html_text, shown
from gpusmote.reporting.render.wording import column_title, percent

_HEIGHT = 100


def draw_histograms(histograms: Sequence[Histogram], colour: str) -> str:
    """Real rows as grey bars, and new rows as an outline in the colour of their class."""
    return _tiles([_histogram(histogram, colour) for histogram in histograms])


def _histogram(histogram: Histogram, colour: str) -> str:
    name, real, new, labels, is_category = histogram
    tallest = max(real.max(), new.max())

    def outline(shares: np.ndarray) -> str:
        tops = [f"V{_HEIGHT * (1 - share / tallest):.0f}" for share in shares]
        bars = (f"m.1 0{top}h.8V{_HEIGHT}m.1 0" if is_category else f"{top}h1" for top in tops)
        return f"M0 {_HEIGHT}{''.join(bars)}V{_HEIGHT}"

    hint = [column_title(name)]
    if is_category:
        changes = zip(labels, map(percent, real), map(percent, new), strict=True)
        hint += [f"{level}: {was} of real rows, {now} of new" for level, was, now in changes]
    paths = f'<path d="{outline(real)}" fill="#8887"/>{_line(outline(new), colour)}'
    return (
        f'<div title="{escape(chr(10).join(hint))}">'
        f"{_caption(shown(column_title(name)), f'{histogram.difference:.0%}', 'title')}"
        f"{_stretched(paths, len(real), 'Real and new rows')}"
        f"{_caption(labels[0], labels[-1] if len(labels) > 1 else '', 'note')}</div>"
    )


def draw_signals(signals: Signals, captions: Sequence[Sequence[str]], colour: str) -> str:
    """Rows in threes of seed row, new row and neighbour. All images have one scale."""
    trios = signals.values.reshape(-1, 3, *signals.values.shape[1:])
    if signals.values.ndim == 4:  # These are images.
        pixels = np.rint(255 * np.nan_to_num(shares_of_range(trios))).astype(np.uint8)
        return _tiles(list(map(_thumbnails, pixels, captions)), "wide")
    return _tiles([_lines(*pair, colour) for pair in zip(trios, captions, strict=True)], "wide")


def _thumbnails(trio: np.ndarray, captions: Sequence[str]) -> str:
    cells = [
        f'<div><img alt="{escape(caption)}" src="data:image/png;base64,{_png(image)}">'
        f'<div class="note">{html_text(caption).replace(", ", ",<br>", 1)}</div></div>'
        for image, caption in zip(trio, captions, strict=True)
    ]
    return f'<div class="thumbnails">{"".join(cells)}</div>'


def _png(pixels: np.ndarray) -> str:
    """Grey or RGB bytes as a PNG file in base 64, which spares the page an imaging library."""
    height, width, n_channels = pixels.shape
    header = struct.pack(">2I5B", width, height, 8, 2 if n_channels == 3 else 0, 0, 0, 0)
    lines = b"".join(b"\0" + line.tobytes() for line in pixels)  # A zero means "not filtered".
    file = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"):
        file += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return base64.b64encode(file).decode()


def _lines(trio: np.ndarray, captions: Sequence[str], colour: str) -> str:
    """A panel for each channel, with the new row drawn over its parents."""
    panels = []
    for channel in np.moveaxis(trio, -1, 0):
        seed, new, neighbor = map(_series_path, shares_of_range(channel))
        paths = _line(seed, "#888", "thin") + _line(neighbor, "#888", "thin dashed")
        panels.append(_stretched(paths + _line(new, colour), channel.shape[1] - 1, captions[1]))
    marks = ("#888", "──"), (colour, "━━"), ("#888", "- - -")
    key = [
        f'<span style="color:{ink}">{mark}</span> {html_text(caption)}'
        for (ink, mark), caption in zip(marks, captions, strict=True)
    ]
    return f"<div>{''.join(panels)}<div>{'<br>'.join(key)}</div></div>"


def _series_path(shares: np.ndarray) -> str:
    """A line that breaks at each gap."""
    steps = np.flatnonzero(np.isfinite(shares))
    commands = np.where(np.diff(steps, prepend=-2) > 1, "M", " ")
    points = zip(commands, steps, _HEIGHT * (1 - shares[steps]), strict=True)
    return "".join(f"{command}{x} {y:.0f}" for command, x, y in points)


def _line(path: str, colour: str, style: str = "") -> str:
    return f'<path class="line {style}" d="{path}" stroke="{colour}"/>'


def _stretched(paths: str, width: int, label: str) -> str:
    return (
        f'<svg viewBox="0 0 {width} {_HEIGHT}" preserveAspectRatio="none" role="img" '
        f'aria-label="{escape(label)}">{paths}</svg>'
    )


def _caption(left: str, right: str, style: str) -> str:
    ends = "".join(f"<span>{html_text(text)}</span>" for text in (left, right))
    return f'<div class="ends {style}">{ends}</div>'


def _tiles(tiles: Sequence[str], style: str = "") -> str:
    return f'<div class="tiles {style}">{"".join(tiles)}</div>'
