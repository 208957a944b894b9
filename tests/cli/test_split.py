"""Rows that are set aside or left out first, and groups."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import gpusmote as g
from gpusmote.cli.split import held_out

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")
pytestmark = pytest.mark.usefixtures("small_batches")

SPLIT = "--test-size=0.25", "--test-output=test.parquet"
PARENTS = ["gpusmote_seed", "gpusmote_neighbor"]


def numbers(name, column="gpusmote_seed"):
    return pq.read_table(name)[column].to_numpy()


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


@pytest.fixture
def sites(table):
    """The table with a column of 20 groups, also saved as in.parquet."""
    made = table.append_column("site", [np.random.default_rng(1).integers(20, size=len(table))])
    pq.write_table(made, "in.parquet")
    return made


@pytest.mark.parametrize(
    "options",
    [
        *(f"--method={name}" for name in ("smote", "smoten", "random-over", "random-under")),
        *(f"--method={name}" for name in ("adasyn", "smoteenn", "tomek")),
        "--method=smoter --target=b --bins=1000",
        "--shuffle --only-new",
    ],
)
def test_the_output_is_that_of_a_file_without_the_test_rows(resample, table, options):
    options = [*options.split(), "--provenance"]
    summary = resample("in.parquet", "out.parquet", *SPLIT, *options, "--json").summary
    tested = numbers("test.parquet")
    assert pq.read_table("test.parquet").select(table.column_names) == table.take(tested)
    assert summary["rows"]["test"] == len(tested) and abs(len(tested) - 75) <= 1

    rest = np.setdiff1d(np.arange(len(table)), tested)
    pq.write_table(table.take(rest), "rest.parquet")
    resample("rest.parquet", "alone.parquet", *options)
    found, wanted = map(pq.read_table, ("out.parquet", "alone.parquet"))
    assert found.drop_columns(PARENTS) == wanted.drop_columns(PARENTS)
    for name in PARENTS:
        assert np.array_equal(found[name], rest[wanted[name]])


def test_the_split_depends_on_the_random_seed_and_not_on_the_method(resample, table):
    def tested(*options):
        resample("in.parquet", "out.parquet", *SPLIT, "--provenance", "--overwrite", *options)
        return numbers("test.parquet").tolist()

    assert tested() == tested("--method=enn", "--shuffle") != tested("--seed=1")


@pytest.mark.parametrize("seed", range(5))
def test_each_class_gives_its_share(seed):
    sizes = [1000, 37, 2, 1, 3]
    strata = np.random.default_rng(seed).permutation(np.repeat(np.arange(5), sizes))
    for share, wanted in ((0.1, [100, 4, 1, 0, 1]), (0.9, [900, 33, 1, 0, 2])):
        assert np.bincount(strata, held_out(strata, None, share, seed)).tolist() == wanted


def test_every_row_is_as_likely_to_be_tested():
    strata = np.arange(40) % 2
    shares = np.mean([held_out(strata, None, 0.25, seed) for seed in range(1000)], axis=0)
    assert abs(shares - 0.25).max() < 0.06


@pytest.mark.parametrize("seed", range(10))
def test_whole_groups_come_near_the_share_of_each_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(200, size=4000)
    strata = ((groups < 20) & (rng.random(4000) < 0.5)).astype(np.uint8)
    is_test = held_out(strata, groups, 0.2, seed)
    assert not set(groups[is_test]) & set(groups[~is_test])
    assert abs(np.bincount(strata, is_test) / np.bincount(strata) - 0.2).max() < 0.05


def test_a_class_in_one_group_stays_for_training(resample, sites):
    site = np.where(sites["label"].to_numpy() == 30, 0, sites["site"])
    pq.write_table(replaced(sites, "site", site), "in.parquet")
    said = resample("in.parquet", "out.parquet", *SPLIT, "--groups=site")
    assert "the test rows have none of class 30" in said.err
    assert 0 not in numbers("test.parquet", "site")


@pytest.mark.parametrize("method", ["smote", "random-under"])
def test_a_split_by_groups(resample, sites, method):
    resample("in.parquet", "out.parquet", *SPLIT, "--groups=site", "--method", method)
    trained, tested = (set(numbers(name, "site")) for name in ("out.parquet", "test.parquet"))
    assert 3 <= len(tested) <= 7 and not trained & tested
    assert len(numbers("test.parquet", "site")) == np.isin(sites["site"], list(tested)).sum()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("source", ["in.parquet", "in.csv"])
@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "SMOTETomek"])
def test_both_parents_share_a_group(resample, sites, name, source):
    csv.write_csv(sites, "in.csv")
    resample(source, "out.parquet", "--groups=Site", "--provenance", "--method", name)
    out, site = pq.read_table("out.parquet"), sites["site"].to_numpy()
    for parent in PARENTS:
        assert np.array_equal(out["site"], site[out[parent]])
    sampler, X = getattr(g, name)(scale="standard", random_state=0), ["a", "b", "count", "city"]
    wanted, _ = sampler.fit_resample(sites.select(X), sites["label"], groups=site)
    assert out.select(X) == wanted


def test_a_missing_group_is_named_by_its_row(resample, refused, sites):
    site, label = sites["site"].to_pylist(), sites["label"].to_pylist()
    site[200], label[3] = None, None
    pq.write_table(replaced(replaced(sites, "site", site), "label", label), "in.parquet")
    options = "--groups=site", "--drop-unlabelled"
    assert "data row 201 has no group in 'site'" in refused("in.parquet", "o.pq", *options)

    csv.write_csv(replaced(sites, "site", ["EU", "NA"] * 150), "in.csv")
    assert "name the column in --categorical too" in refused("in.csv", "o.csv", "--groups=site")
    resample("in.csv", "o.csv", "--groups=site", "--categorical=site")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--test-size=.2 --test-output=out/", "two outputs"),
        ("--test-size=.2 --test-output=out/test.parquet", "would hold the other"),
        ("--test-size=.2 --test-output=in.parquet --overwrite", "would change the input"),
        ("--test-size=.2 --test-output=test.csv", "the format of the output"),
        ("--test-size=.2 --test-output=test.parquet --groups=one", "no group can be set aside"),
        ("--groups=label", "cannot be the column of groups"),
        ("--groups=nowhere", "--groups names 'nowhere'"),
        ("--groups=one --method=tomek", "Add --test-size"),
    ],
)
def test_refusals(refused, table, options, cause):
    pq.write_table(table.append_column("one", [np.ones(len(table))]), "in.parquet")
    assert cause in refused("in.parquet", "out/", *options.split())


@pytest.mark.parametrize(
    "options", ["--test-size=0.2", "--test-output=t.pq", "--test-size=20 --test-output=t.pq"]
)
def test_wrong_arguments(command, options):
    with pytest.raises(SystemExit, match="2"):
        command("resample", "in.parquet", "out.parquet", "--target=label", *options.split())


def test_a_split_of_npy_files(resample, table):
    X, y = np.stack([table["a"], table["b"]], axis=1), table["label"].to_numpy()
    np.save("X.npy", X)
    np.save("y.npy", y)
    options = "--target=y.npy", "--test-size=0.2", "--test-output=test.npy", "--provenance"
    resample("X.npy", "out.npy", *options, "--labels-output=y_out.npy", "--shuffle")
    for rows, labels in (("test", "test.labels"), ("out", "y_out")):
        parents = np.load(f"{rows}.provenance.npy")
        assert np.array_equal(np.load(f"{labels}.npy"), y[parents["seed"]])
        is_real = ~parents["synthetic"]
        assert np.array_equal(np.load(f"{rows}.npy")[is_real], X[parents["seed"][is_real]])


def test_a_multilabel_split_has_every_label_on_both_sides(resample, table):
    flags = np.arange(300)[:, None] % [2, 3, 25] == 0
    pq.write_table(pa.table([table["a"], *flags.T], [*"apqr"]), "in.parquet")
    resample("in.parquet", "out.parquet", *SPLIT, "--method=mlsmote", "--target=p,q,r")
    common, rare = (numbers("test.parquet", name).sum() for name in "qr")
    assert rare == 3 and 22 <= common <= 28


@pytest.mark.parametrize(
    ("source", "labels", "gap", "options"),
    [
        ("in.parquet", [0, 0, 1], None, ""),
        ("in.parquet", [0.0, 0.0, 1.0], np.nan, "--method=enn"),
        ("in.csv", ["no", "no", "yes"], " ", "--method=random-under"),
        ("in.csv", ["-", "-", "+"], "N/A", ""),
        ("in.csv", ["no", "no", "yes"], "-", ""),
        ("in.csv", [0.5, 1.5, 9.5], None, "--method=smoter --bins=5"),
    ],
)
def test_unlabelled_rows(resample, refused, table, source, labels, gap, options):
    labels, options = labels * 100, shlex.split(options)
    labels[4] = labels[250] = gap
    table, rest = replaced(table, "label", labels), np.delete(np.arange(300), [4, 250])
    write = csv.write_csv if source == "in.csv" else pq.write_table
    write(table, source)
    write(table.take(rest), f"rest-{source}")
    assert "--drop-unlabelled" in refused(source, "out.parquet", *options)
    options.append("--provenance")
    said = resample(source, "out.parquet", *options, "--drop-unlabelled", "--json")
    assert said.summary["rows"]["unlabelled"] == 2
    resample(f"rest-{source}", "alone.parquet", *options)
    found, wanted = map(pq.read_table, ("out.parquet", "alone.parquet"))
    assert found.drop_columns(PARENTS) == wanted.drop_columns(PARENTS)
    assert np.array_equal(found["gpusmote_seed"], rest[wanted["gpusmote_seed"]])


@pytest.mark.parametrize("method", ["smote", "enn"])
def test_errors_and_reports_count_the_inputs_rows(command, refused, table, method):
    a, label = table["a"].to_numpy().copy(), table["label"].to_pylist()
    label[:100], label[200], a[200] = [None] * 100, 30, np.inf
    table, options = replaced(table, "label", label), ["--drop-unlabelled", "--method", method]
    pq.write_table(replaced(table, "a", a), "in.parquet")
    assert "data row 201," in refused("in.parquet", "out.parquet", *options)
    assert "data row 201," in command("report", "in.parquet", "--target=label", *options).err
    pq.write_table(table, "in.parquet")
    assert command("report", "in.parquet", "--target=label", "--drop-unlabelled").status == 0
    shown = [part.partition("<")[0] for part in Path("report.html").read_text().split("seed, row ")]
    assert min(map(int, shown[1:])) > 100
