"""A document as a list of elements, written as plain text or as HTML.

All text is escaped here, so elements may hold users' names and labels as they are.
"""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from gpusmote.schema.levels import is_missing

_WIDTH, _BAR, _CELL = 96, 24, 40
#: So that a table fits the page, a longer word may be cut. No single number is longer.
_SHORT_WORD = 12
#: A row's name of up to this length stays on one line.
_SHORT_NAME = 26
# Colours are inherited or translucent, so that they suit the page's theme, whichever it is.
_STYLE = """
.gpusmote{font:14px/1.45 system-ui,sans-serif;max-width:80em;overflow-wrap:anywhere}
.gpusmote h3{font-size:1.1em;margin:1.3em 0 .3em}
.gpusmote p{margin:.4em 0}
.gpusmote .note{opacity:.75;font-size:.92em}
.gpusmote .finding{border-left:3px solid #e8801a;background:#e8801a18;padding:.35em .7em}
.gpusmote .grid{overflow-x:auto}
.gpusmote table{border-collapse:collapse;margin:.3em 0;color:inherit;font:inherit;
table-layout:auto;font-variant-numeric:tabular-nums}
.gpusmote th,.gpusmote td{padding:.2em .5em;text-align:right;white-space:nowrap;
border-bottom:1px solid #8884}
.gpusmote th{vertical-align:bottom}
.gpusmote .long{white-space:normal;overflow-wrap:normal}
.gpusmote .cut{overflow-wrap:anywhere;min-width:5.5em}
.gpusmote .name{text-align:left}
.gpusmote tr>:first-child{padding-left:0}
.gpusmote .threes tbody tr:nth-child(3n+2){background:#8882}
.gpusmote .threes tbody tr:not(:nth-child(3n)) td{border-bottom:0}
.gpusmote .bar{width:14em}
.gpusmote .bar div{height:.55em;margin:2px 0}
.gpusmote svg{width:100%;max-width:640px;height:auto}
.gpusmote svg text{fill:currentColor;font-size:12px}
.gpusmote .tiles{display:grid;gap:1em 1.5em;font-size:12px;margin:.6em 0;
grid-template-columns:repeat(auto-fill,minmax(12em,1fr))}
.gpusmote .tiles.wide{grid-template-columns:repeat(auto-fill,minmax(22em,1fr))}
.gpusmote .tiles>[title]{display:grid;grid-row:span 3;grid-template-rows:subgrid;gap:0}
.gpusmote .tiles svg{display:block;height:4.5em;margin:3px 0;overflow:visible}
.gpusmote .tiles.wide svg{margin-bottom:.8em}
.gpusmote path.line{fill:none;stroke-width:1.6;vector-effect:non-scaling-stroke}
.gpusmote path.thin{stroke-width:1}
.gpusmote path.dashed{stroke-dasharray:3 2}
.gpusmote .ends{display:flex;justify-content:space-between;gap:.8em}
.gpusmote .ends>:last-child{text-align:right}
.gpusmote .title>:first-child{font-weight:600}
.gpusmote .title>:last-child{flex:none}
.gpusmote .thumbnails{display:grid;gap:4px;grid-template-columns:repeat(3,1fr)}
.gpusmote .thumbnails img{display:block;width:100%;image-rendering:pixelated;
outline:1px solid #8884}
"""


class Text(NamedTuple):
    """``kind`` is "heading", "line" or "note"."""

    kind: str
    text: str


class Alert(NamedTuple):
    """A finding: what it is and whom it concerns, what was seen, and what to do."""

    title: str
    evidence: str
    advice: str


class Bars(NamedTuple):
    """A cell with a bar for before and one for after, as shares of the longest."""

    before: float
    after: float
    colour: str


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str | Bars]]
    #: This many leading columns hold names, which are aligned to the left.
    n_names: int = 1
    #: Whether the rows come in threes, of which the middle one stands out.
    in_threes: bool = False


class Drawing(NamedTuple):
    """Finished markup under a heading and a note, which the text form leaves out."""

    heading: str
    note: str
    html: str


Element = Text | Alert | Grid | Drawing


def plain(value: Any) -> Any:
    """A label, name or cell as something that JSON holds."""
    if is_missing(value):
        return None
    if isinstance(value, np.floating):
        value = float(str(value))  # the shortest decimal of its own precision
    elif isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return value if isinstance(value, (bool, int, float, str, type(None))) else str(value)


def shown(value: Any, most: int = _CELL) -> str:
    """A name, label or cell on one short line, with control characters spelt out."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"
    if isinstance(value, list):
        rest = f", … {len(value) - 2:,} more" if len(value) > 2 else ""
        return f"[{', '.join(shown(item, 12) for item in value[:2])}{rest}]"
    text = "missing" if value is None else str(value)
    text = text if len(text) <= most else text[: most // 2 - 1] + "…" + text[-(most // 2) :]
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_text(elements: Sequence[Element]) -> str:
    lines = []
    for element in elements:
        if isinstance(element, Grid):
            lines += _text_grid(element)
        elif isinstance(element, Text) and element.kind == "heading":
            lines += ["", element.text]
        elif isinstance(element, Text):
            lines += _wrapped(element.text, "  ", "  ")
        elif isinstance(element, Alert):
            title, evidence, advice = element
            lines += _wrapped(f"{title}: {evidence} {advice}", "  ! ", "    ")
    return "\n".join(lines).lstrip("\n")


def _wrapped(text: str, first: str, rest: str) -> list[str]:
    """Names and code are never cut, so that they can be copied."""
    wrapper = textwrap.TextWrapper(
        _WIDTH, first, rest, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)


def _text_grid(grid: Grid) -> list[str]:
    def cell(value: str | Bars) -> str:
        if isinstance(value, str):
            return value
        before, after = (max(share > 0, round(share * _BAR)) for share in value[:2])
        change = "+" * (after - before) + "-" * (before - after)
        return ("#" * min(before, after) + change).ljust(_BAR)

    rows = [[cell(value) for value in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        names = map(str.ljust, row[: grid.n_names], widths)
        figures = map(str.rjust, row[grid.n_names :], widths[grid.n_names :])
        lines.append("  ".join(["", *names, *figures]).rstrip())
    return lines


def as_html(elements: Sequence[Element]) -> str:
    """A fragment, for a notebook. Its classes keep MathJax 2 and 3 from reading text as TeX."""
    body = "\n".join(map(_html_element, elements))
    classes = "gpusmote tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{_STYLE}</style>\n{body}\n</div>'


def as_page(title: str, elements: Sequence[Element]) -> str:
    """A whole page that loads nothing. It is ASCII, so any encoding can write it."""
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{escape(title)}</title></head>\n'
        f'<body style="margin:1em 1.5em">{as_html(elements)}</body></html>\n'
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _html_element(element: Element) -> str:
    if isinstance(element, Drawing):
        note = _html_element(Text("note", element.note)) if element.note else ""
        return f"<h3>{html_text(element.heading)}</h3>{note}{element.html}"
    if isinstance(element, Text):
        tag = "h3" if element.kind == "heading" else "p"
        return f'<{tag} class="{element.kind}">{html_text(element.text)}</{tag}>'
    if isinstance(element, Alert):
        title, evidence, advice = map(html_text, element)
        return f'<p class="finding"><strong>{title}:</strong> {evidence}<br>\n{advice}</p>'
    header = _html_row(element.header, "th", element.n_names)
    rows = "".join(_html_row(row, "td", element.n_names) for row in element.rows)
    return (
        f'<div class="{"grid threes" if element.in_threes else "grid"}"><table>'
        f"<thead>{header}</thead><tbody>{rows}</tbody></table></div>"
    )


def _html_row(values: Sequence[str | Bars], tag: str, n_names: int) -> str:
    cells = []
    for column, value in enumerate(values):
        if isinstance(value, Bars):
            cells.append(_html_bars(value))
        else:
            styles = {
                "name": column < n_names,
                "long": len(value) > (_SHORT_NAME if column < n_names else _SHORT_WORD),
                "cut": any(len(word) > _SHORT_WORD for word in value.split()),
            }
            style = " ".join(name for name, applies in styles.items() if applies)
            opening = f'<{tag} class="{style}">' if style else f"<{tag}>"
            cells.append(f"{opening}{html_text(value)}</{tag}>")
    return f"<tr>{''.join(cells)}</tr>"


def html_text(text: str) -> str:
    """Escaped, and with each dollar sign apart, since notebooks read a pair of them as TeX."""
    return escape(text).replace("$", "<span>$</span>")


def _html_bars(value: Bars) -> str:
    bars = (("before", value.before, "#8888"), ("after", value.after, value.colour))
    drawn = "".join(
        f'<div title="{name}" style="width:{share:.1%};min-width:1px;background:{colour}"></div>'
        for name, share, colour in bars
    )
    return f'<td class="bar">{drawn}</td>'
