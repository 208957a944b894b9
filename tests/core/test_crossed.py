"""Properties that must hold for any sampler, container, set of columns and distance together.

Each case is drawn from its number, so a failure repeats.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusmote.cli import main
from tests.core.crossed import TOWNS, cases, draw
from tests.samplers.helpers import OVER
from tests.schema.helpers import CONTAINERS

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_parents(case, table, **more):
    for found, expected in zip(case.resampled(table, **more)[1], case.resampled()[1], strict=True):
        assert_array_equal(found, expected, err_msg=str(case[:3]))


@cases()
def test_shifting_a_column_changes_no_parent(method, number):
    # Under the cosine metric, only a column beside a vector has no part in an angle.
    case = draw(method, number, ["when", "angle"])
    later = case.table["when"].to_numpy() + np.timedelta64(10**9, "s")
    z = pa.compute.add(case.table["z"], 1024.0)
    assert_same_parents(case, case.replaced(when=later, z=z))


@cases()
def test_a_times_unit_changes_no_parent(method, number):
    case = draw(method, number, ["when"])
    assert_same_parents(case, case.replaced(when=case.table["when"].cast("timestamp[ns]")))


@cases()
def test_a_copied_column_changes_no_parent_and_is_the_seed_rows(method, number):
    case = draw(method, number)
    rows = np.arange(len(case.y))
    more = {"exclude": ["note"]} if "exclude" in case.sampler().get_params() else {}
    table = case.table.add_column(0, "order_id", pa.array(rows * 1000))
    table = table.add_column(2, "note", pa.array(rows * 1e6))
    assert_same_parents(case, table, **more)
    made, parents = case.resampled(table, **more)
    assert_array_equal(made["order_id"], parents.seed * 1000)
    assert_array_equal(made["note"], parents.seed * 1e6)


@cases()
def test_renaming_levels_changes_no_parent_and_no_level(method, number):
    case = draw(method, number, ["town", "zip"])
    names = dict(zip(TOWNS.tolist(), ["z", "b", "y", "a"], strict=True))

    def renamed(table):
        return [names[town] for town in table["town"].to_pylist()]

    table = case.replaced(town=renamed(case.table), zip=99_999 - case.table["zip"].to_numpy())
    assert_same_parents(case, table)
    assert case.resampled(table)[0]["town"].to_pylist() == renamed(case.resampled()[0])


def shares(table, rows=slice(None)):
    towns = np.array(table["town"].to_pylist())
    is_gap = np.isnan(table["z"].to_numpy())
    flags = np.column_stack([is_gap, table["flag"].to_numpy(), towns[:, None] == TOWNS])
    return flags[rows].mean(axis=0)


# A vote is left out, since it favours common levels, as its warning says.
@cases(["SMOTE", "ADASYN", "Borderline1", "SVMSMOTE", "ENN", "NearMiss1", "Centroids", "SMOTEENN"])
def test_gaps_flags_and_levels_at_random_keep_their_shares(method, number):
    case = draw(method, number, ["gaps", "flag", "town"], counts=(1200, 400), gaps=0.2)
    made, parents = case.resampled()
    changed = parents.synthetic if method in OVER else case.y[parents.seed] == 0
    found, expected = shares(made, changed), shares(case.table)
    if method == "NearMiss1":  # It keeps the densest rows, whose levels are the common ones.
        found, expected = found[:1], expected[:1]
    assert abs(found - expected).max() < (0.15 if method == "Centroids" else 0.1), (
        case[:3],
        found,
        expected,
    )


@cases()
def test_every_container_and_way_in_gives_the_same_rows(method, number):
    case = draw(method, number)
    expected = case._replace(container="arrow").resampled()[0]

    def assert_same(made):
        assert pa.table(made).cast(expected.schema).to_pydict() == expected.to_pydict(), case[:3]

    for container in CONTAINERS:
        assert_same(case._replace(container=container).resampled()[0])
    if hasattr(case.sampler(), "batches"):
        X = CONTAINERS[case.container](case.table)
        parts = [pa.table(rows) for rows, _ in case.sampler().batches(X, case.y, 50, shuffle=False)]
        assert_same(pa.concat_tables(parts))


COMMANDS = {"SMOTE": "smote", "ADASYN": "adasyn", "ENN": "enn", "SVMSMOTE": "svm", "Tomek": "tomek"}


@cases(COMMANDS)
def test_so_does_the_command(method, number, tmp_path):
    case = draw(method, number)._replace(container="arrow")
    source, output = str(tmp_path / "in.parquet"), str(tmp_path / "out.parquet")
    pq.write_table(case.table.append_column("y", pa.array(case.y)), source)
    options = [f"--{name}={str(value).lower()}" for name, value in case.settings.items()]
    options += ["--target=y", "--seed=0", f"--method={COMMANDS[method]}"]
    assert main(["resample", source, output, *options]) == 0
    expected = case.resampled(pq.read_table(source).drop_columns("y"))[0]
    assert pq.read_table(output).drop_columns("y").to_pydict() == expected.to_pydict()
