"""CSV as people save it gives the clean file's result, or a message that names the cause."""

import csv
import datetime
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.io.csv_files import column, read, save

pq = pytest.importorskip("pyarrow.parquet")

RNG = np.random.default_rng(0)
ROWS = [
    {
        "age": int(RNG.integers(18, 80)),
        "pay": round(float(RNG.uniform(-2000, 9000)), 2),
        "day": datetime.date(2024, 1, 1) + datetime.timedelta(int(RNG.integers(300))),
        "zip": ["01234", "90210"][i % 2],
        "member": i % 5 == 0,
        "label": ["yes", "no", "no"][i % 3],
    }
    for i in range(30)
]


def text(separator=",", quoting=csv.QUOTE_MINIMAL, **spell):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(ROWS[0])
    writer.writerows([spell.get(name, str)(cell) for name, cell in row.items()] for row in ROWS)
    return out.getvalue()


CLEAN = text()
EUROPEAN = str.maketrans(",.", ".,")
FORMS = {
    "decimal commas": text(";", pay=lambda v: f"{v:.2f}".translate(EUROPEAN)),
    "quoted decimal commas": text(pay=lambda v: f"{v:,.2f}".translate(EUROPEAN)),
    "thousands and dollars": text(pay=lambda v: f"${v:,.2f}"),
    "spaces and euros": text(";", pay=lambda v: f"{v:,.2f} €".replace(",", " ").replace(".", ",")),
    "exponents": text(pay=lambda v: f"{v:+.6E}"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "tabs": text("\t"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "quoted, with semicolons": text(";", csv.QUOTE_ALL),
    "quoted, with tabs": text("\t", csv.QUOTE_ALL),
    "quoted, with bars and a title": "\ufeffExport\n" + text("|", csv.QUOTE_ALL),
    "quoted, with spaces": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CRLF among LF": CLEAN.replace("yes\n", "yes\r\n"),
    "LF among CRLF": text(quoting=csv.QUOTE_ALL).replace("\n", "\r\n", 9),
    "CRLF after the title alone": "Export\r\n\r\n" + CLEAN,
    "LF after the title alone": "Export\n\r\n" + CLEAN.replace("\n", "\r\n"),
    "wrapped title": '"Export\nof May",,,,,\n' + CLEAN,
    "short empty rows": CLEAN.replace("yes\n", "yes\n,,\n"),
    "title": "Export by label, May\n\n" + CLEAN,
    "padded title": "\ufefflabel,,,,,\r\n,,,,,\r\n" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("yes\n", "yes\n\n,,,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "padded cells": text(age=" {} ".format, pay=" {}".format),
    "day first": text(day="{:%d/%m/%Y}".format),
    "month first": text(day=lambda d: f"{d.month}/{d.day}/{d:%y}"),
    "month names": text(day="{:%d %b %Y}".format),
    "upper-case flags": text(member=lambda v: str(v).upper()),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_clean_result(resample, form):
    resample(save(CLEAN), "clean.parquet")
    resample(save(FORMS[form]), "out.parquet", "--target= LABEL")
    out = pq.read_table("out.parquet")
    assert out[:30].to_pylist() == ROWS
    assert out == pq.read_table("clean.parquet")

    # Written as CSV, the new rows are spelled like the old, so the file reads back the same.
    resample("in.csv", "out.csv")
    resample("out.csv", "again.parquet")
    assert pq.read_table("again.parquet") == out


@pytest.mark.parametrize(
    "form", ["decimal commas", "thousands and dollars", "padded cells", "byte-order mark"]
)
def test_original_lines_come_out_as_they_were(resample, form):
    resample(save(FORMS[form]), "out.csv")
    assert Path("out.csv").read_bytes().startswith(FORMS[form].encode())


def test_mixed_line_ends_leave_cells_alone(resample):
    notes = ['"a\r\nb"', '5" disk', '"""c""\r\n""\nd"', '""', ""]
    lines = ["n,label,v", *(f"{i},{int(i % 3 == 0)},{notes[i % 5]}" for i in range(30))]
    resample(save("".join(f"{line}\n" for line in lines)), "clean.csv")
    mixed = "".join(line + ["\n", "\r\n"][i % 2] for i, line in enumerate(lines))
    resample(save(mixed.encode("utf-16")), "out.csv", "--encoding=utf-16")
    assert Path("out.csv").read_bytes() == Path("clean.csv").read_bytes()


@pytest.mark.parametrize("seed", range(8))
def test_any_cells_that_python_writes_are_read(resample, small_batches, seed):
    rng, separator = np.random.default_rng(seed), ",;\t|"[seed % 4]
    notes = ["x" + "".join(rng.choice([*'ab ,;|\t"\\\r\né'], 12)) for _ in range(300)]
    with open("in.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=seed // 4)
        writer.writerow(["n", "label", "v"])
        writer.writerows([i, i % 3 // 2, note] for i, note in enumerate(notes))
    resample("in.csv", "out.parquet", "--exclude=v")
    assert pq.read_table("out.parquet")["v"][:300].to_pylist() == notes


def test_a_cell_from_spark_may_span_lines(resample):
    resample(column(['two\nlines \\"a\\"']), "out.csv")
    assert read("out.csv")[1][1] == 'two\nlines "a"'


def test_quotes_as_spark_escapes_them(resample, small_batches):
    cells = {r"C:\data": r"C:\data", r'"a,\\b"': r"a,\b", r'"say \"hi\", 5\""': 'say "hi", 5"'}
    written = [cell for cell in cells for _ in range(200)]
    lines = (f"{i},{cell},{i % 3 // 2}\n" for i, cell in enumerate(written))
    resample(save("n,v,label\n" + "".join(lines)), "out.csv")
    assert [row[1] for row in read("out.csv")[1:601]] == [cells[cell] for cell in written]


@pytest.mark.parametrize("separator", [":", " ", "^"])
def test_another_separator(resample, refused, separator):
    assert "--separator" in refused(save(text(separator)), "out.csv")
    resample("in.csv", "out.csv", "--separator", separator)
    assert Path("out.csv").read_text().startswith(text(separator))


@pytest.mark.parametrize("row", ["{0},5;1,5;2,5;{1}", '{0},"a;b",2,{1}', "{0},a|b,2.5,{1}"])
def test_the_separator_with_no_header(resample, row):
    lines = "".join(row.format(i, i % 3 // 2) + "\n" for i in range(30))
    resample(save(lines), "out.parquet", "--no-header", "--target=3")
    assert pq.read_table("out.parquet").shape == (40, 4)


@pytest.mark.parametrize(
    ("ending", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("ZST", "zstd"), ("lz4", "lz4")]
)
def test_compression(resample, refused, ending, codec):
    pa = pytest.importorskip("pyarrow")
    with pa.output_stream(f"in.csv.{ending}", codec) as file:
        file.write(CLEAN.encode())
    resample(f"in.csv.{ending}", f"out.csv.{ending}")
    cut = save(Path(f"in.csv.{ending}").read_bytes()[:-20], f"cut.csv.{ending}")
    assert "cannot be read as CSV" in refused(cut, "out.csv")
    resample(save(CLEAN), "out.csv")
    assert pa.input_stream(f"out.csv.{ending}", codec).read() == Path("out.csv").read_bytes()


@pytest.mark.parametrize("output", ["out.parquet.gz", "out.csv.zip", "out.xlsx"])
def test_an_output_is_never_named_as_what_it_is_not(refused, output):
    assert output in refused(save(CLEAN), output)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xlsx", "PK", "read_excel"),
        ("a.csv.zip", "PK", "Unpack"),
        ("a.jsonl.gz", "", "JSON Lines"),
        ("a.csv", '{"a": 1, "label": 0}\n', "JSON Lines"),
        ("a.arff", "", "ARFF"),
        ("a.dat", "% iris\n@RELATION iris\n", "KEEL"),
        ("a9a", "-1 3:1 11:0.5\n", "LIBSVM"),
    ],
)
def test_other_formats_are_refused_by_name(refused, name, content, cause):
    assert cause in refused(save(content, name), "out.csv")


@pytest.mark.skipif(not shutil.which("grep"), reason="needs grep")
def test_the_advice_for_keel_works(resample, refused):
    rows = "".join(f"{i}.5, {i % 7}, {['positive', 'no', 'no'][i % 3]}\n" for i in range(30))
    save("@relation r\n@attribute a real\n@data\n" + rows, "a.dat")
    advice = re.search(r"as with (.*), and pass (\S+)\.", refused("a.dat", "out.csv"))
    subprocess.run(advice[1].replace("FILE", "a.dat"), shell=True, check=True)
    summary = resample("rows.csv", "out.csv", advice[2], "--target=2", "--json").summary
    assert summary["counts"]["after"] == {"no": 20, "positive": 20}


def test_the_advice_for_json_lines_works(resample, refused):
    save("".join(f'{{"a": {i}, "label": {i % 3 // 2}}}\n' for i in range(30)), "a.jsonl")
    advice = re.search(r"with (duckdb.*)\.", refused("a.jsonl", "out.csv"))[1]
    eval(advice, {"duckdb": pytest.importorskip("duckdb"), "FILE": "a.jsonl"})
    assert resample("rows.parquet", "out.csv", "--json").summary["rows"]["new"] == 10


@pytest.mark.parametrize("label", ["NA", "?", "yes.", "'yes'"])
@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_a_doubtful_label_is_named_until_settled(resample, refused, label, source):
    save(CLEAN.replace("no\n", f"{label}\n", 7))
    resample("in.csv", "in.parquet", "--categorical=label", "--method=random-over")
    assert repr(label) in refused(source, "out.csv")
    summary = resample(source, "out.csv", "--categorical=label,zip", "--json").summary
    assert summary["counts"]["after"] == {label: 13, "yes": 13, "no": 13}


def test_plus_and_minus_are_classes(resample):
    source = save(CLEAN.replace("yes\n", "+\n").replace("no\n", "-\n"))
    assert resample(source, "out.csv", "--json").summary["counts"]["after"] == {"+": 20, "-": 20}


def test_only_the_last_extension_means_tabs(resample):
    resample(save(text(";"), "from.tsv.csv"), "to.tsv.csv")
    assert read("to.tsv.csv", ";")[0] == list(ROWS[0])


def test_awkward_cells_and_headers_are_kept(resample, small_batches):
    notes = ['say "hi"', "two\nlines", "#1", "'q'", " NA ", "", "1.50", "a\\b", "x,y", "0x1F"]
    rows = [[str(i), f"{i}.50", notes[i % 10], str(int(i % 3 == 0)), ""] for i in range(3000)]
    rows = [["", " size ", "a,b", "label", ""], *rows]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    summary = resample("in.csv", "out.csv", "--exclude=a,b", "--json").summary
    assert read("out.csv")[:3001] == rows
    assert summary["excluded"] == ["a,b", "column0", "column4"]


@pytest.mark.parametrize(
    ("cells", "cause", "remedy", "value"),
    [
        (["1.5", "2.5", "oops"], "'oops' in data row 3", "--categorical=v", "1.5"),
        (["1", "2", "#DIV/0!"], "'#DIV/0!' in data row 3", "--exclude=v", "1"),
        (["1.5", "2,5"], "'2,5' in data row 2", "--categorical=v", "1.5"),
        (["12 kg", "13 kg"], "looks like numbers", "--categorical=v", "12 kg"),
        (["1,234", "2,500"], "decimal or thousands", "--decimal=point", 1234),
        (["1,234", "2,500"], "decimal or thousands", "--decimal=comma", 1.234),
        (["007", "12"], "a code or a number", "--numeric=v", 7),
        (["9" * 20, "1"], "beyond 64 bits", "--exclude=v", "9" * 20),
        (["2024-01-31", "2024-02-31"], "'2024-02-31'", "--categorical=v", "2024-01-31"),
        (["never", "2024-01-30", "2024-01-31"], "'never' in data row 1", "--exclude=v", "never"),
        (["2024-01-31 10:00Z", "2024-01-31 10:00"], "row 2", "--exclude=v", "2024-01-31 10:00Z"),
        (["2024.01.31"], "--date-format", "--date-format=%Y.%m.%d", datetime.date(2024, 1, 31)),
        (["01/02/2024"], "day or month", "--date-format=%d/%m/%Y", datetime.date(2024, 2, 1)),
    ],
)
def test_doubts_stop_the_run_until_settled(resample, refused, cells, cause, remedy, value):
    assert cause in refused(column(cells), "out.parquet")
    resample("in.csv", "out.parquet", remedy)
    assert pq.read_table("out.parquet")["v"][0].as_py() == value


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA", "?"], [1, None, None]),
        (["1.5", " ", "n/a"], [1.5, None, None]),
        (["US", "NA", "None"], ["US", "NA", "None"]),
        ([str(2**53 + 1)], [2**53 + 1]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["10-19", "20-29", "60+"], ["10-19", "20-29", "60+"]),
        (["2024-05-06 10:00-11:00"], ["2024-05-06 10:00-11:00"]),
        (["2024-05-06T07:08:09"], [datetime.datetime(2024, 5, 6, 7, 8, 9)]),
    ],
)
def test_values(resample, cells, values):
    resample(column(cells), "out.parquet")
    assert pq.read_table("out.parquet")["v"][: len(values)].to_pylist() == values


@pytest.mark.parametrize(
    ("cell", "option", "value"),
    [("+44", "--exclude", "+44"), ("0.5", "--exclude", 0.5), ("1.10", "--categorical", "1.10")],
)
def test_types_of_named_columns(resample, cell, option, value):
    resample(column([cell]), "out.parquet", option, "v")
    assert set(pq.read_table("out.parquet")["v"].to_pylist()) == {value}


@pytest.mark.parametrize("option", ["--exclude", "--categorical"])
@pytest.mark.parametrize(
    "cells",
    [
        ["3.1", "3.10"],
        ["3.9", "3.10"],
        ["1", "1.0"],
        ["1000", "1e3"],
        ["1,000,000", "1000000"],
        ["0", "-0"],
        ["0.1234567890123456789", "0.1234567890123456788"],
        ["1", "NA", "?"],
        ["true", "TRUE"],
        ["2024-01-05", "2024-1-5"],
        ["2024-01-31 10:00+01:00", "2024-01-31 09:00Z"],
    ],
    ids=" ".join,
)
def test_distinct_cells_of_a_named_column_stay_distinct(resample, small_batches, option, cells):
    cells = [cells[0]] * 1000 + cells  # so that they are in different batches
    resample(column(cells), "out.parquet", option, "v", "--strategy=1%")
    assert pq.read_table("out.parquet")["v"][: len(cells)].to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.50", "1.25", "NA"], [0.5, 1.25, None]),
        (["1.0", "0.25", "1e-05"], [1.0, 0.25, 1e-5]),
        (["1/31/2024", "2/1/2024"], [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]),
    ],
)
def test_an_excluded_column_keeps_a_type_that_merges_nothing(resample, cells, values):
    resample(column(cells), "out.parquet", "--exclude=v")
    assert pq.read_table("out.parquet")["v"][: len(values)].to_pylist() == values


def test_the_last_row_counts_as_much_as_the_first(resample, refused):
    start = "v,label\n" + "".join(f"{i},{int(i % 5000 == 0)}\n" for i in range(300_000))
    resample(save(start + "0.5,0\n"), "out.parquet", "--strategy=100%")
    assert pq.read_table("out.parquet")["v"][300_000].as_py() == 0.5
    assert "'x' in data row 300,001" in refused(save(start + "x,0\n"), "out.csv")
    assert "line 300,002" in refused(save(start + "1,0,2\n"), "out.csv")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,label\n", "has no rows"),
        (CLEAN.partition("\n")[2], "no header with 'label'"),
        (CLEAN + "1,2\n", "line 32"),
        ("".join(sorted(CLEAN.splitlines(keepends=True))), "line 1 looks like data"),
        (CLEAN + '1,2,"open\n', "line 32"),
        (CLEAN + ",1234.5,,,,\n", "data row 31 has no label"),
        (CLEAN.replace("yes\n", "yes\r\n") + "1,2,3,4,5,no,7\n", "line 32"),
        (CLEAN.replace("yes\n", "yes\r\n") + '1,2,3,4,5,"no\n1,2,3,4,5,no\n', "line 32"),
        (CLEAN.replace("\n", "\n" + " \n" * 10_000, 1) + "1,2\n", "line 10,032"),
        (CLEAN.replace("pay", "age"), "more than one column named 'age'"),
        (CLEAN.replace("yes", "Yes", 1), "both 'Yes' and 'yes'"),
        (CLEAN.replace("yes", "sí").encode("latin-1"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
    ],
    ids=lambda value: value if len(value) < 35 else "",
)
def test_faults_are_named(refused, content, cause):
    assert cause in refused(save(content), "out.csv")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1", "cp1252", "mac_roman", "UTF-32", "gbk"])
def test_encodings(resample, encoding):
    content = CLEAN.replace("yes", "sí")
    resample(save(content.encode(encoding)), "out.csv", "--encoding", encoding)
    assert Path("out.csv").read_text("utf-8").startswith(content)


@pytest.mark.parametrize(
    "name", ["*.csv", "[d]ecoy.csv", "?ecoy.csv", "it's; --.csv", "~/k=v/a.csv"]
)
def test_a_file_name_is_only_a_name(resample, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    save(CLEAN.replace("yes", "decoy"), "decoy.csv")
    resample(save(CLEAN, name), "out.parquet")
    assert pq.read_table("out.parquet")[:30].to_pylist() == ROWS


def test_duckdb_fetches_no_extension():
    duck = pytest.importorskip("gpusmote.io.csv.duck")
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert duck.connect().sql(query).fetchall() == [("false",), ("false",)]


@pytest.mark.parametrize("cell", ["=1+1", "@SUM(A1)", "-2+3", "\t+cmd|x", "=\n1+1", "+\nSUM(A1)"])
def test_formulas(resample, refused, cell):
    source = column(["text", cell, "-5", "-1e-5", "+44 20 7946", "-"])
    assert "--formulas keep" in refused(source, "out.csv", "--exclude=v")
    for policy, written in [("keep", cell), ("escape", f"'{cell}")]:
        resample(source, f"{policy}.csv", "--exclude=v", "--formulas", policy)
        cells = [row[1] for row in read(f"{policy}.csv")[2:7]]
        assert cells == [written, "-5", "-1e-5", "+44 20 7946", "-"]
    resample(source, "out.parquet", "--exclude=v")
    assert "--formulas keep" in refused("out.parquet", "out.csv")
    assert "the header" in refused(save(CLEAN.replace("age", "=A1")), "out.csv")
