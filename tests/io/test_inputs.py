"""However a data set is cut up, named and stored, it gives the rows of one Parquet file."""

import os
from pathlib import Path

import pytest

from tests.io.helpers import load, save

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")


@pytest.fixture
def wanted(resample, table):
    resample("in.parquet", "wanted.parquet")
    return pq.read_table("wanted.parquet")


@pytest.fixture
def run(command):
    def output(*inputs):
        outcome = command("resample", *inputs, "out.parquet", "--target=label", "--seed=0")
        assert outcome.status == 0, outcome.err
        return pq.read_table("out.parquet")

    return output


@pytest.mark.parametrize("kind", ["parquet", "csv", "feather"])
@pytest.mark.parametrize("names", ["d", "d/**/*.{}", "d/[ab].{0} d/_SUCCESS d/c", "d/*"])
def test_several_inputs(run, table, wanted, kind, names):
    save(table[:100], f"d/a.{kind}")
    save(table[:0], f"d/b.{kind}")
    save(table[100:].select(table.column_names[::-1]), f"d/c/d.{kind}")
    Path("d/_SUCCESS").touch()
    Path(f"d/.a.{kind}").write_text("a hidden file")
    assert run(*names.format(kind).split()) == wanted


def test_inputs_are_read_in_the_order_given(run, table, wanted):
    assert run(save(table[:100], "z.parquet"), save(table[100:], "a.arrow", "stream")) == wanted


def test_a_name_that_exists_is_no_glob(run, table, wanted):
    save(table[:10], "d1/in.parquet")
    save(table, "d[1]/in.parquet")
    assert run("d[1]/*.parquet") == wanted


def test_a_file_url(run, table, wanted):
    assert run(Path(save(table, "a b.parquet")).absolute().as_uri()) == wanted


def test_csv_files_from_several_writers(run, table, wanted):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(table.to_pydict())
    os.mkdir("d")
    frame[:100].to_csv("d/0.csv", sep=";", encoding="utf-8-sig")
    frame[100:200].to_csv("d/1.tsv.gz", sep="\t", index=False)
    Path("d/2.csv").touch()
    Path("d/3.csv").write_text(frame[200:].to_csv(index=False).replace("\n", "\r\n", 50))
    assert run("d") == wanted


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("names", ["d", "d/*/*", "d/label=2 d/label=10 d/label=30"])
def test_the_target_as_a_folders_key(run, table, kind, names):
    for label in (2, 10, 30):
        rows = table.filter(table["label"].to_numpy() == label)
        save(rows.drop_columns("label"), f"d/label={label}/0.{kind}")
    out = run(*names.split())
    assert out[:300].select(table.column_names).sort_by("id") == table
    assert len(out) == 3 * table["label"].to_pylist().count(2)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", ["parquet", "csv", "feather"])
def test_a_name_with_no_extension(resample, refused, table, wanted, kind):
    save(table, "rows", kind)
    assert "--format" in refused("rows", "out.parquet")
    for output in ("out", "new/deeper/out.parquet", "parts/"):
        resample("rows", output, "--format", kind)
    assert load("out", kind) == load("new/deeper/out.parquet") == wanted
    assert [load(path) for path in Path("parts").iterdir()] == [wanted]


def test_no_header(resample, refused, table, wanted):
    csv.write_csv(table, "in.csv", csv.WriteOptions(include_header=False))
    assert "--no-header" in refused("in.csv", "out.csv", "--target=2")
    assert "--no-header" in refused("in.csv", "out.csv", f"--target={table['count'][0]}")
    for output in ("out.csv", "out.parquet"):
        resample("in.csv", output, "--no-header", "--target=2", "--exclude=0")
    assert csv.read_csv("out.csv", csv.ReadOptions(column_names=table.column_names)) == wanted
    assert load("out.parquet") == wanted.rename_columns(list("012345"))


def test_a_header_that_looks_like_data_can_be_skipped(resample, refused, table, wanted):
    csv.write_csv(table.rename_columns(list("122456")), "in.csv")
    assert "--skip-lines 1" in refused("in.csv", "out.csv", "--target=4")
    resample("in.csv", "out.parquet", "--no-header", "--skip-lines=1", "--target=2", "--exclude=0")
    assert load("out.parquet") == wanted.rename_columns(list("012345"))


def test_a_skipped_cell_may_span_lines(resample, table, wanted):
    csv.write_csv(table.rename_columns({"a": "two\nlines"}), "in.csv")
    resample("in.csv", "out.parquet", "--no-header", "--skip-lines=2", "--target=2", "--exclude=0")
    assert load("out.parquet") == wanted.rename_columns(list("012345"))


def test_a_forgotten_output_does_not_replace_the_last_part(command, refused, table):
    parts = [save(table, f"d/part-{number}.parquet") for number in (8, 9, 10)]
    assert "the last name is the output" in refused(*parts, "--overwrite")
    os.remove(parts[-1])
    assert command("resample", *parts, "--target=label").status == 0


@pytest.mark.parametrize(("name", "options"), [("IN.CSV.GZ", []), ("rows", ["--format=csv"])])
def test_gzip_under_any_name(resample, table, wanted, name, options):
    with pa.output_stream(name, "gzip") as file:
        csv.write_csv(table, file)
    resample(name, "out.parquet", *options)
    assert load("out.parquet") == wanted


def test_a_row_of_whole_numbers_is_not_taken_for_a_header(resample, refused):
    rows = "".join(f"{50 + i},{i % 7},{90 - i},{i % 3 // 2}\n" for i in range(30))
    Path("in.csv").write_text("41,3,77,0\n" + rows)
    assert "--no-header" in refused("in.csv", "out.csv", "--target=0")
    Path("in.csv").write_text("1,2,3,0\n" + rows)
    resample("in.csv", "out.csv", "--target=0")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("a.csv a.parquet out.csv", "only one of a.csv and a.parquet is CSV"),
        ("a.csv *.csv out.parquet", "a.csv is named twice"),
        ("a.csv b.csv out.parquet", "only one of a.csv and b.csv has 'b'"),
        ("*.pq out.csv", "no file matches *.pq"),
        ("*.csv b.csv --overwrite", "would change the input"),
        ("a.csv a.parquet/out.csv", "a.parquet is not a folder"),
        ("a.csv out.csv --format=parquet", "out.csv is named as csv"),
        ("a.csv new/out.csv --k=50", "Lower --k"),
        ("cut.arrow out.csv", "cut.arrow cannot be read as Arrow"),
    ],
)
def test_refusals(refused, table, names, cause):
    for name in ("a.csv", "a.parquet", "cut.arrow"):
        save(table, name)
    save(table.drop_columns("b"), "b.csv")
    os.truncate("cut.arrow", 5000)
    assert cause in refused(*names.split())
