"""Times in CSV are the same instants in whatever zone they are written."""

import csv
import re
from pathlib import Path

import pytest

from tests.io.csv_files import column

pd = pytest.importorskip("pandas")
pq = pytest.importorskip("pyarrow.parquet")

#: A year of instants, so that zones with summer time have two offsets.
INSTANTS = pd.date_range("2024-01-15 07:08:09", periods=30, freq="1000003s", tz="UTC", unit="ns")


def times(name):
    return pq.read_table(name)["v"].to_pandas().tolist()


@pytest.mark.parametrize(
    ("zone", "spell", "ending", "option"),
    [
        ("Europe/Oslo", str, "+01:00", []),
        ("America/St_Johns", pd.Timestamp.isoformat, "-03:30", []),
        ("Europe/London", lambda t: t.isoformat().replace("+00:00", "Z"), "Z", []),
        ("America/New_York", lambda t: str(t)[:-3], "-05", []),
        ("Asia/Kolkata", "{:%m/%d/%Y %I:%M:%S %p %z}".format, " +0530", []),
        ("UTC", "{:%Y-%m-%d %H:%M:%S} UTC".format, " UTC", []),
        ("Asia/Tokyo", "{:%Y%m%d %H:%M:%S%z}".format, "+0900", ["--date-format=%Y%m%d %H:%M:%S%z"]),
        ("UTC", "{:%Y%m%d %H:%M:%S}Z".format, "Z", ["--date-format=%Y%m%d %H:%M:%SZ"]),
    ],
)
def test_any_zone_gives_the_result_of_utc(resample, zone, spell, ending, option):
    resample(column(INSTANTS), "utc.parquet")
    cells = list(map(spell, INSTANTS.tz_convert(zone)))
    resample(column(cells), "out.parquet", *option)
    assert times("out.parquet")[:30] == INSTANTS.tolist()
    assert not set(times("out.parquet")[30:]) <= set(INSTANTS)
    assert pq.read_table("out.parquet") == pq.read_table("utc.parquet")

    resample("in.csv", "out.csv", *option)
    written = [row["v"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    assert written[:30] == cells
    assert all(cell.endswith(ending) for cell in written[30:])
    assert list(map(pd.Timestamp, written)) == times("utc.parquet")


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize("decimals", [7, 9])
def test_nanoseconds_are_kept(resample, zone, decimals):
    instants = (INSTANTS + pd.Timedelta(123_456_700)).tz_convert(zone)
    cells = [re.sub(rf"(\.\d{{{decimals}}})\d*", r"\1", str(t)) for t in instants]
    resample(column(cells), "o.parquet")
    assert times("o.parquet")[:30] == instants.tolist()
    resample("in.csv", "out.csv")
    assert list(map(pd.Timestamp, pd.read_csv("out.csv")["v"])) == times("o.parquet")


@pytest.mark.parametrize("zone", ["", "Z"])
def test_nanoseconds_out_of_range_are_named(refused, zone):
    cells = [f"{year}-01-31T00:00:00.1234567{zone}" for year in [2024, 9999] + [2023] * 28]
    assert cells[1] in refused(column(cells), "out.csv")


def test_times_may_be_missing_outside_the_search(resample):
    resample(column([INSTANTS[0], "", "NA", *INSTANTS[3:].tz_convert("Asia/Tokyo")]), "out.parquet")
    assert times("out.parquet")[:30] == [INSTANTS[0], pd.NaT, pd.NaT, *INSTANTS[3:]]
