"""Dates in digits alone, or with a year of two digits, give real dates or a message."""

import datetime

import numpy as np
import pytest

from tests.io.csv_files import column, read

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

TIMES = [datetime.datetime(2023, 11, 1) + i * datetime.timedelta(11, 3671) for i in range(30)]
DAYS = [time.date() for time in TIMES]


def cells(name):
    return [row[1] for row in read(name)[1:]]


def values(name):
    return pq.read_table(name)["v"].to_pylist()


def parquet(numbers):
    rows = np.arange(len(numbers))
    pq.write_table(pa.table({"n": rows, "v": numbers, "label": rows % 3 == 0}), "in.parquet")
    return "in.parquet"


def parse(texts, form):
    return [datetime.datetime.strptime(text, form) for text in texts]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m"),
        *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M:%S", "%d%b%Y"),
    ],
)
def test_compact_dates_are_dates_in_that_spelling(resample, form):
    given = [time.strftime(form) for time in TIMES]
    resample(column(given), "out.csv", "--provenance")
    written = cells("out.csv")
    times = parse(written, form)
    assert written[:30] == given
    assert [time.strftime(form) for time in times] == written
    assert written[30:] != [given[int(row[3])] for row in read("out.csv")[31:]]
    for time, row in zip(times, read("out.csv")[1:], strict=True):
        ends = times[int(row[3])], times[int(row[4])]
        assert min(ends) <= time <= max(ends)
    resample("in.csv", "out.parquet")
    assert [value.strftime(form) for value in values("out.parquet")] == written


@pytest.mark.parametrize("form", ["%Y%m%d", "%d%m%Y", "%Y%m", "%Y%m%d%H%M%S"])
@pytest.mark.parametrize("kind", [int, float])
def test_dates_stored_as_numbers(resample, form, kind):
    given = [time.strftime(form) for time in TIMES]
    resample(column(given), "text.csv")
    wanted = list(map(kind, cells("text.csv")))
    resample(parquet(list(map(kind, given))), "out.parquet")
    assert values("out.parquet") == wanted
    written = [f"{number:.0f}".zfill(len(given[0])) for number in values("out.parquet")]
    assert [time.strftime(form) for time in parse(written, form)] == written
    assert pq.read_schema("out.parquet") == pq.read_schema("in.parquet")
    resample(column(list(map(kind, given))), "out.csv")
    assert cells("out.csv")[30:] == [str(int(number)) for number in wanted[30:]]


def test_missing_dates_and_other_methods(resample):
    numbers = [float(f"{day:%Y%m%d}") for day in DAYS]
    resample(parquet(numbers), "tomek.parquet", "--method=smotetomek")
    numbers[1] = float("nan")
    resample(parquet(numbers), "out.parquet")
    for name in ("tomek.parquet", "out.parquet"):
        new = [f"{number:.0f}" for number in values(name)[-5:]]
        assert DAYS[0] <= min(parse(new, "%Y%m%d")).date()
    assert np.isnan(values("out.parquet")[1])


@pytest.mark.parametrize(
    "form",
    [
        *("%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%y-%b-%d", "%y-%m-%d %H:%M", "%y%m%d"),
        *("%d-%m-%y", "%d/%m/%y", "%d%m%y", "%m%d%y", "%d%b%y"),
    ],
)
def test_a_year_of_two_digits_is_not_guessed(resample, refused, form):
    error = refused(column([time.strftime(form) for time in TIMES]), "out.parquet")
    assert "column 'v'" in error
    assert repr(form) in error.partition("Pass --date-format")[2]
    resample("in.csv", "out.parquet", "--date-format", form)
    assert [f"{value:%F}" for value in values("out.parquet")[:30]] == list(map(str, DAYS))


def test_other_columns_do_not_show_where_the_year_is(resample, refused):
    lines = [f"{day:%d-%m-%Y},{day:%y-%m-%d},{day:%y%m%d},{day.day % 3 == 0}" for day in DAYS]
    with open("in.csv", "w") as file:
        print("u,v,w,label", *lines, sep="\n", file=file)
    assert "order is in doubt" in refused("in.csv", "out.parquet", "--date-format=%y%m%d")
    resample("in.csv", "out.parquet", "--date-format=%y%m%d", "--date-format=%y-%m-%d")
    assert (
        pq.read_table("out.parquet")[:30].to_pydict().items()
        >= {"u": DAYS, "v": DAYS, "w": DAYS}.items()
    )


@pytest.mark.parametrize("form", ["%m/%d/%y", "%y%m%d"])
@pytest.mark.parametrize("first", [1945, 2000])
def test_the_century_is_not_guessed(resample, refused, form, first):
    days = [datetime.date(first + 2 * i, 2, 28) for i in range(30)]
    source = column([day.strftime(form) for day in days])
    assert "--first-year" in refused(source, "out.parquet", "--date-format", form)
    resample(source, "out.parquet", "--date-format", form, "--first-year", first)
    assert values("out.parquet")[:30] == days
    assert all(days[0] <= day <= days[-1] for day in values("out.parquet"))


@pytest.mark.parametrize("fault", [20240231, 0, 99999999])
@pytest.mark.parametrize("save", [column, parquet])
def test_a_fault_among_compact_dates_is_named(resample, refused, small_batches, save, fault):
    numbers = [int(f"{day:%Y%m%d}") for day in DAYS] * 100 + [fault]
    source = save(numbers)
    assert f"but has '{fault}'" in refused(source, "out.parquet")
    resample(source, "out.parquet", "--numeric=v")
    assert values("out.parquet")[: len(numbers)] == numbers


def test_a_short_year_among_long_ones_is_named(refused):
    assert "'24-02-01' in data row 2" in refused(column(["2024-01-31", "24-02-01"]), "out.csv")


@pytest.mark.parametrize(
    "numbers",
    [
        range(100_800, 102_500, 57),  # air pressures
        [101_325] * 30,
        range(10_101, 10_131),
        range(19_000_000, 21_000_000, 66_667),
        range(1_706_659_200, 1_709_251_200, 86_400),  # Unix times
    ],
)
@pytest.mark.parametrize("save", [column, parquet])
def test_numbers_that_resemble_dates_stay_numbers(resample, save, numbers):
    resample(source := save(list(numbers)), "out.parquet")
    resample(source, "numbers.parquet", "--numeric=v")
    assert values("out.parquet") == values("numbers.parquet")
