"""The code blocks of the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def code_blocks(page):
    blocks = re.findall(r"(<!-- not run -->\s*)?```python\n(.*?)```", page.read_text("utf-8"), re.S)
    return [code for skipped, code in blocks if not skipped]
