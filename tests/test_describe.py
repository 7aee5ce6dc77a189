"""describe: which rows each statistic uses, groups, dependencies, and data in blocks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import mvformula as mv
from mvformula.numerics.quantiles import quantiles


def mixed(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 4)), columns=list("abcd"))
    table = table.mask(rng.random(table.shape) < [0.2, 0.1, 0, 0])
    table.loc[: rows // 3, "a"] = np.nan
    return table.assign(
        flag=rng.random(rows) < 0.3,
        kind=pd.Categorical(rng.choice(list("xyz"), rows), list("zyxw")),
        word=rng.choice(["p", "q"], rows),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        g=np.repeat(["m", "k", "late"], [rows // 2, rows - rows // 2 - 9, 9]),
    )


NUMERIC = [*"abcd", "flag"]


@pytest.mark.parametrize("rows", [300, 70_000])
def test_each_statistic_uses_the_rows_that_it_can(rows):
    table = mixed(rows)
    numbers, described = table[NUMERIC].astype(float), mv.describe(table)
    assert described.nobs == rows
    assert_series_equal(described.mean, numbers.mean(), rtol=1e-10)
    assert_series_equal(described.sd, numbers.std(), rtol=1e-10)
    assert_series_equal(described.n, numbers.count())
    assert_frame_equal(described.cov, numbers.cov(), rtol=1e-10)
    assert_frame_equal(described.cor, numbers.corr(), rtol=1e-10)
    complete = mv.describe(table, use="complete")
    assert_frame_equal(complete.cov, numbers.dropna().cov(), rtol=1e-10)
    assert_series_equal(complete.mean, described.mean)


@pytest.mark.parametrize("use", ["pairwise", "complete"])
def test_correlations_ignore_units_and_large_means(use):
    table = (mixed()[list("abcd")] * 1000).round()
    moved = table * [2.0**-70, 1, 2.0**90, 1] + [0, 1e12, 0, -1e13]
    assert_allclose(mv.describe(moved, use=use).cor, mv.describe(table, use=use).cor, rtol=1e-10)


def test_constant_empty_and_infinite_columns_spoil_only_themselves():
    table = pd.DataFrame({"x": [1.0, 2, 4, 8], "y": [1.0, 3, 2, 9], "k": 0.1, "e": np.nan})
    for use in ("pairwise", "complete"):
        described = mv.describe(table.assign(i=[1, np.inf, 3, 2.5]), use=use)
        assert described.cov.loc["k", "x"] == 0
        assert described.cor[["k", "e", "i"]].isna().all(axis=None)
        assert described.mean["i"] == np.inf
        assert "Inf" in str(described)
    assert_allclose(mv.describe(table, use="complete").cor.loc["x", "y"], table.x.corr(table.y))


def test_a_column_too_large_to_square_has_a_mean_and_no_variance():
    described = mv.describe({"x": [1.0, 2, 6], "huge": [1e200, 2e200, 6e200]})
    assert_allclose([described.mean, described.sd], [[3, 3e200], [np.sqrt(7), np.nan]])


def test_prints_one_table_in_fixed_notation():
    angles = np.r_[0.0012, np.linspace(3, 360, 119)]
    table = pd.DataFrame({"angle": angles, "a": np.repeat(list("abc"), 40), "b": list("wxyz") * 30})
    heading, row = (x.split() for x in str(mv.describe("~ angle", table)).splitlines()[2:])
    assert heading == ["n", "Mean", "SD", "Min.", "Q1", "Median", "Q3", "Max.", "Outliers"]
    assert row == ["angle", "120", "180", "105", "0", "90", "180", "270", "360", "0"]
    lines = str(mv.describe("angle ~ a * b", table)).splitlines()
    assert [line.split()[1] for line in lines[3:]] == [f"{a}.{b}" for b in "wxyz" for a in "abc"]


def test_nothing_stale_survives_added_rows():
    table = mixed()
    first = mv.describe(table[:200], by="g")
    assert "Median" in str(first) and len(first.groups) == len(first.mean) == 2
    added = first.add_rows(table[200:])
    assert "Median" not in str(added) and "median" not in added.tidy()
    assert [x.nobs for x in added.groups.values()] == [141, 9, 150]


def test_a_table_marks_small_expected_counts():
    assert mv.table([1, 1, 2], [1, 2, 2]).glance()["has_small_cells"].item()
    assert not mv.table([1, 2] * 20, [1, 1, 2, 2] * 10).glance()["has_small_cells"].item()


@pytest.mark.parametrize("rows", [1, 2])
def test_very_few_rows(rows):
    described = mv.describe(mixed().tail(rows))
    assert described.cov.isna().all(axis=None) == (rows == 1)
    assert f"{rows} row" in str(described)
    assert f"Length:{rows}" in str(described.summary())


def test_groups_are_described_alone():
    table = mixed()
    table.loc[:4, "g"] = None
    described = mv.describe(table, by="g")
    assert described.mean.index.tolist() == ["k", "late", "m"]
    assert "5 observations deleted" in str(described)
    for label, rows in table.groupby("g"):
        alone = mv.describe(rows.drop(columns="g"))
        assert_frame_equal(described.cov.loc[label], alone.cov)
        assert_frame_equal(described.box.loc[label], alone.box)
        assert str(described.groups[label].summary()) == str(alone.summary())
    assert_frame_equal(mv.describe("cbind(a, b) ~ g", table).mean, described.mean[["a", "b"]])
    assert len(mv.describe(table, by=["word", "flag"]).mean) == 4
    assert_allclose(mv.describe("~ c", table, by=table.g.tolist()).mean, described.mean[["c"]])


def test_later_changes_to_the_data_change_nothing():
    table = mixed()
    described, expected = mv.describe(table), str(mv.describe(mixed()))
    table.iloc[:, 2] = 0.0
    assert str(described) == expected


@pytest.mark.parametrize("shape", [(50, 2), (300_000, 2), (9000, 60)])
@pytest.mark.usefixtures("copy_on_write")
def test_an_overwritten_array_gives_the_old_statistics_or_is_refused(shape):
    values = np.random.default_rng(0).normal(size=shape)
    table = pd.DataFrame(values, copy=False)
    whole, grouped = mv.describe(table), mv.describe(table, by=np.arange(shape[0]) % 2)
    expected = values[1::2].max(axis=0)
    values[7, 1] = 99
    assert_allclose(grouped.groups["1"].tidy()["max"], expected)
    with pytest.raises(mv.DataError, match="changed"):
        whole.summary()


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_a_large_unchanged_table_is_not_refused(dtype):
    values = np.random.default_rng(0).integers(-1, 2, size=(600_000, 2)) + np.array([0, 10**6])
    table = pd.DataFrame(values.astype(dtype)).assign(gaps=np.nan, infinite=np.inf)
    assert_allclose(mv.describe(table).box["median"][:2], table.iloc[:, :2].median())


def test_the_compact_table(tables):
    described = mv.describe("~ mpg + wt + hp + qsec", tables["mtcars"])
    assert [line.split() for line in str(described.cor_table("wt")).splitlines()] == [
        ["wt", "hp", "qsec", "mpg"],
        ["wt", ".66", "-.17", "-.87"],
        ["hp", ".66", "-.71", "-.78"],
        ["qsec", "-.17", "-.71", ".42"],
        ["mpg", "-.87", "-.78", ".42"],
    ]
    assert str(described.cor_table(digits=1)).splitlines()[1].split() == ["mpg", ".4", "-.8", "-.9"]


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_dependencies_are_named_in_any_units(unit):
    table = mixed()[list("abcd")] + 100
    table = table.assign(total=(table.b - 2 * table.d) * unit, shifted=table.c + 5, same=0.3)
    found = mv.describe(table).dependencies()
    assert (found.columns, found.rank) == (["total", "shifted", "same"], 4)
    expected = np.zeros((3, 8))
    expected[0, [2, 4]], expected[1, [0, 3]], expected[2, 0] = (unit, -2 * unit), (5, 1), 0.3
    assert_allclose(found.coefficients, expected, rtol=1e-9)
    assert "shifted = 5 + c" in str(mv.describe(table))


def test_wide_data_are_singular_for_want_of_rows(tables):
    assert "too few rows" in str(mv.describe(tables["swiss"].head(4)).dependencies())
    assert "full rank" in str(mv.describe(tables["swiss"]).dependencies())


def blocks_of(table):
    return [table[start:stop] for start, stop in ((0, 1), (1, 1), (1, 70), (70, 295), (295, 300))]


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("use", ["pairwise", "complete"])
@pytest.mark.parametrize("way", ["list", "once", "added", "dask"])
def test_blocks_give_the_same_description(way, use, by):
    table = mixed().eval("d = d + 1e6")
    whole, blocks = mv.describe(table, by=by, use=use), blocks_of(table)
    if way == "added":
        described = mv.describe(table[:70], by=by, use=use).add_rows(table[70:])
    elif way == "dask":
        frame = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=4)
        described = mv.describe(frame, by=by, use=use)
    else:
        described = mv.describe(blocks if way == "list" else iter(blocks), by=by, use=use)
    for name in ("mean", "sd", "n", "cov", "cor"):
        assert_allclose(getattr(described, name), getattr(whole, name), rtol=1e-9, atol=1e-14)
    if way in ("list", "dask"):
        assert_frame_equal(described.box, whole.box)
        assert str(described.summary()) == str(whole.summary())
    else:
        assert "left out" in str(described.summary())
        assert "Median" not in str(described.summary())
        with pytest.raises(mv.DataError, match="left out"):
            _ = described.box


def test_quantiles_are_fetched_a_column_at_a_time(monkeypatch):
    monkeypatch.setattr("mvformula.descriptive.groups.FETCHED_VALUES", 1)
    table, options = mixed(), {"by": "g", "subset": "c > 0"}
    described = mv.describe("~ a + log(abs(d)) + kind", blocks_of(table), **options)
    assert_frame_equal(described.box, mv.describe("~ a + log(abs(d))", table, **options).box)


def test_changed_data_are_not_fetched(tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    table, path = mixed()[["c"]], tmp_path / "rows.csv"
    table.to_csv(path, index=False)
    described = mv.describe(dask.from_map(pd.read_csv, [path], meta=table[:0]))
    (table + 1).to_csv(path, index=False)
    with pytest.raises(mv.DataError, match="changed"):
        _ = described.box


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("by", [None, "g"])
def test_saving_keeps_the_tables_and_not_the_rows(tmp_path, by, streamed):
    described = mv.describe(blocks_of(mixed()) if streamed else mixed(), by=by)
    described.save(tmp_path / "d.mvf")
    loaded = mv.load(tmp_path / "d.mvf")
    for copy in (loaded, pickle.loads(pickle.dumps(described))):
        assert (str(copy), str(copy.summary())) == (str(described), str(described.summary()))
        assert_frame_equal(copy.tidy(), described.tidy())
    with pytest.raises(mv.DataError, match="needs the rows"):
        loaded.plot("pairs")


@pytest.mark.parametrize("kind", ["boxes", "pairs", "correlations"])
def test_plots(kind):
    assert mv.describe("~ a + c", mixed(), by="g").plot(kind).axes


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: mv.describe(d[:0]), "no rows"),
        (lambda d: mv.describe("~ a:b", d), "interaction"),
        (lambda d: mv.describe("a ~ g", d, by="word"), "not both"),
        (lambda d: mv.describe(d, use="all"), "use must be"),
        (lambda d: mv.describe(d, na_action="fail"), "missing values"),
        (lambda d: mv.describe("~ word", d).cor_table(), "numeric"),
        (lambda d: mv.describe(d).cor_table("A"), "Did you mean 'a'"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(mv.Error, match=words):
        call(mixed())


@pytest.mark.parametrize("count", [1, 2, 3, 10, 1001])
@pytest.mark.parametrize("shares", [[0.5], [0.9, 0.1, 0.1], np.linspace(0, 1, 5)])
def test_quantiles_by_selection_are_those_of_the_sorted_values(count, shares):
    values = np.random.default_rng(count).normal(size=count).round(1)
    given = values.copy()
    assert quantiles(given, np.array(shares)) == pytest.approx(np.quantile(values, shares))
    assert given.tolist() == values.tolist()
