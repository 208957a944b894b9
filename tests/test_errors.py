"""Errors keep their facts, and every name in a template is one that the user can act on."""

import ast
import copy
import inspect
import pickle
import string
from pathlib import Path

import numpy as np
import pytest

import gpusmote as g
from gpusmote.cli.arguments import METHODS, OPTIONS
from gpusmote.cli.wording import explain
from gpusmote.errors import Call, Either, Message, Row, check_memory, rows_numbered

MESSAGE = Message(
    "{X} has {fault}, column {column!r}. Pass {missing:keep}, lower {k_neighbors}{other} or use "
    "{call}.",
    fault=Message("a gap in {row}", row=Row(1200)),
    column="{y} row 7, k_neighbors",
    other=Either(", call dropna()"),
    call=Call("SMOTER", {"bins": [-1.5, 2]}),
)


def test_one_message_in_both_wordings_leaves_the_users_text_alone():
    assert str(ValueError(MESSAGE)) == (
        "X has a gap in row 1200, column '{y} row 7, k_neighbors'. Pass missing='keep', lower "
        "k_neighbors, call dropna() or use SMOTER(bins=[-1.5, 2])."
    )
    assert explain(ValueError(MESSAGE)) == (
        "the input has a gap in data row 1,201, column '{y} row 7, k_neighbors'. Pass --missing "
        "keep, lower --k or use --method smoter --bins=-1.5,2."
    )


@pytest.mark.parametrize("again", [copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))])
def test_an_error_keeps_its_type_and_facts_between_processes(again):
    error = again(TypeError(MESSAGE))
    assert type(error) is TypeError
    assert (str(error), explain(error)) == (MESSAGE, explain(TypeError(MESSAGE)))


def test_an_error_has_its_row_and_column_as_data():
    X = np.arange(40.0).reshape(20, 2)
    X[3, 1] = np.nan
    with pytest.raises(ValueError) as caught:
        g.SMOTE().fit_resample(X, np.arange(20) < 8)
    facts = caught.value.args[0].facts
    assert (facts["row"], facts["column"]) == (Row(3), "1")


def test_rows_are_renumbered_at_any_depth():
    with pytest.raises(ValueError) as caught, rows_numbered(2 * np.arange(2000)):
        raise ValueError(MESSAGE)
    assert "gap in row 2400, column '{y} row 7," in str(caught.value)


def test_the_check_for_memory():
    check_memory(1024, 1024, "the host", "{n} rows would take", "Ask for fewer.", n=5)
    with pytest.raises(MemoryError) as caught:
        check_memory(2048, 1024, "the host", "{n} rows would take", "Ask for fewer.", n=5)
    expected = "5 rows would take 2 KiB, but the host has room for 1 KiB. Ask for fewer."
    assert str(caught.value) == expected


def test_a_field_that_is_no_fact_is_an_option_or_a_method():
    known = {"X", "y", *OPTIONS, *(kind for kind, _ in METHODS.values())}
    checked = 0
    for path in Path(inspect.getfile(g)).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Message", "self._say"):
                facts = {keyword.arg for keyword in node.keywords}
                parts = [n.value for n in ast.walk(node.args[0]) if isinstance(n, ast.Constant)]
                for part in filter(lambda part: isinstance(part, str), parts):
                    fields = {field for _, field, _, _ in string.Formatter().parse(part) if field}
                    assert fields <= facts | known, f"{path.name}:{node.lineno}"
                    checked += 1
    assert checked > 50
