import json
import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from agreement import assert_same_fit
from click.testing import CliRunner
from exact import exact_fit
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline.cli import main
from fitline.data import split
from fitline.fitting.family import GroupSource
from fitline.moments.by_group import GroupPass

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.fixture(scope="module")
def data():
    """Groups of 1 to 600 rows, interleaved. Some lack levels of g, and in one z is constant."""
    random = np.random.default_rng(0)
    store = random.permutation(np.repeat(np.arange(10), [1, 3, 7, 12, 25, 40, 40, 60, 90, 600]))
    n = len(store)
    x, z = random.uniform(1, 5, n), np.where(store == 5, 0.1, random.normal(size=n))
    g = np.where(store % 3 == 0, random.choice(list("abc"), n), random.choice(list("bc"), n))
    y = store * x + z + (g == "b") + x * random.normal(size=n)
    x[::53] = np.nan
    columns = {"store": store, "x": x, "z": z, "g": g, "w": random.integers(0, 4, n), "y": y}
    return pl.DataFrame(columns | {"firm": random.integers(0, 6, n)})


@pytest.fixture
def fitted_alone(monkeypatch):
    """Grows by one for each group that goes to the exact solver."""
    calls, fit = [], GroupSource.fit
    monkeypatch.setattr(GroupSource, "fit", lambda self, rows: calls.append(1) or fit(self, rows))
    return calls


def assert_equal_to_separate_fits(fits, frame, formula, **options):
    assert len(fits.groups) == frame[fits.by[0]].n_unique()
    for found in fits.to_dict()["groups"]:
        try:
            alone = fitline.ols(formula, frame.filter(**found["group"]), **options)
        except fitline.FitlineError as error:
            assert found["reason"][:25] == str(error)[:25]
            continue
        expected = alone.to_dict()
        for name in ("n", "n_dropped", "df_residual", "sigma", "r_squared", "adj_r_squared"):
            assert_close(found[name], expected[name], 1e-10, 1e-13)
        for ours, theirs in zip(found["terms"], expected["terms"], strict=True):
            assert ours["term"] == theirs["term"]
            slack = 1e-10 * (theirs["std_error"] or 0)
            for name in ("estimate", "std_error", "conf_low", "conf_high"):
                assert_close(ours[name], theirs[name], 1e-10, slack)
            assert_close(ours["p_value"], theirs["p_value"], 1e-8, 0)


def assert_close(found, expected, rtol, atol):
    np.testing.assert_allclose(*np.array([found, expected], float), rtol, atol)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z",
        "y ~ x + z - 1",
        "y ~ 1",
        "log(y + 30) ~ g * x",
        "y ~ g + x - 1",
        'y ~ C(g, ref="a")',
        "y ~ poly(x, 2) + scale(z)",
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "se": "hc3"},
        {"frequency_weights": "w", "se": "hc2"},
        {"se": "hc1"},
        {"se": "cluster:firm"},
        {"se": "cluster:firm", "weights": "w"},
        {"se": "cr3:firm", "frequency_weights": "w"},
        {"se": "cr1:firm", "weights": "w"},
        {"se": "cr1:firm,w"},
    ],
    ids=str,
)
def test_each_group_equals_a_separate_fit(data, formula, options):
    assert_equal_to_separate_fits(fitline.ols(formula, data, by="store", **options), data, formula, **options)


@pytest.mark.parametrize(
    "options", [{"weights": "w"}, {"se": "hc0"}, {"se": "hac:2"}, {"se": "cluster:firm"}], ids=str
)
def test_groups_spread_over_batches_and_spooled_buckets(data, options, monkeypatch):
    monkeypatch.setattr(GroupPass, "batch_rows", 50)
    monkeypatch.setattr(split, "_BUCKET_CELLS", 700)
    frame = data.sort("x")
    fits = fitline.ols("y ~ x + g", frame.lazy(), by="store", **options)
    assert_equal_to_separate_fits(fits, frame, "y ~ x + g", **options)
    for key, fit in fits.items():
        assert_same_fit(fit, fitline.ols("y ~ x + g", frame.filter(store=key), **options))


@given(
    seed=st.integers(0, 1000),
    offset=st.sampled_from([0, 2e3, 1.8e9]),
    closeness=st.sampled_from([1, 1e-2, 1e-4, 1e-7]),
    noise=st.sampled_from([10, 1e-2, 1e-4, 1e-8]),
)
def test_eleven_digits_however_hard_the_groups(seed, offset, closeness, noise):
    random = np.random.default_rng(seed)
    x, other, error = random.normal(size=(3, 120))
    x, z = x + offset, x + closeness * other
    y = 2 * (x - offset) - z + noise * error
    groups = np.arange(120) % 3
    table = fitline.ols("y ~ x + z", {"x": x, "z": z, "y": y, "g": groups}, by="g").coefficients()
    for group in range(3):
        rows, found = groups == group, table.filter(g=group)
        if found["estimate"].is_nan().any():
            assert closeness < 1e-14 * offset
            continue
        coef, se = exact_fit([np.ones(40), x[rows], z[rows]], y[rows])
        assert (np.abs(found["estimate"].to_numpy() - coef) <= 1e-11 * np.maximum(np.abs(coef), se)).all()
        np.testing.assert_allclose(found["std_error"], se, rtol=1e-11)


@pytest.mark.parametrize(
    ("formula", "se"),
    [("y ~ t + g", "hc3"), ("y ~ year + I(year^2)", "classical"), ("tight ~ t", "classical")],
)
def test_ordinary_groups_are_all_solved_at_once(formula, se, fitted_alone):
    random = np.random.default_rng(1)
    t, noise = random.uniform(0, 30, 5000), random.normal(size=5000)
    columns = {
        "t": 1.8e9 + t,
        "year": t + 100,
        "g": random.choice(list("ab"), 5000),
        "k": np.arange(5000) % 50,
    }
    fits = fitline.ols(formula, columns | {"y": t + noise, "tight": t + 1e-2 * noise}, by="k", se=se)
    assert (len(fits), fitted_alone) == (50, [])


def test_an_aliased_group_leaves_the_others_alone(twelve):
    frame = twelve.with_columns(z=pl.when(pl.col("h") == twelve["h"][0]).then(0).otherwise("z"))
    with pytest.warns(fitline.FitlineWarning, match="aliased"):
        fits = fitline.ols("y ~ x + z", frame, by="h")
    assert_equal_to_separate_fits(fits, frame, "y ~ x + z")
    assert sorted(fit.aliased for fit in fits.values()) == [[], ["z"]]


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("x", -1.0, r"log\(x\) is undefined in"),
        ("y", np.inf, "'y' is infinite in"),
        ("w", -1.0, "negative in"),
    ],
)
def test_a_faulty_row_stops_only_its_group(twelve, column, value, reason, fitted_alone):
    frame = twelve.to_pandas().astype({column: float}).set_axis(list("ABCDEFGHIJKL"))
    frame.loc["E", column] = value
    fits = fitline.ols("y ~ log(x)", frame, by="g", weights="w")
    faulty = frame.loc["E", "g"]
    assert (list(fits.failed), len(fits), len(fitted_alone)) == ([faulty], 3, 1)
    assert faulty not in fits
    with pytest.raises(fitline.FitlineError, match=f"{reason} the row with index 'E'"):
        fits[faulty]
    table = fits.coefficients()
    assert table.loc[table["g"] == faulty, "note"].str.startswith("Not fitted").tolist() == [True]


def test_keys_keep_their_type_and_order(data):
    frame = data.with_columns(
        store=pl.when(pl.col("store") > 0).then(pl.col("store") * 3), big=pl.col("z") > 0
    )
    fits = fitline.ols("y ~ .", frame.select("store", "big", "x", "y"), by=["store", "big"])
    assert fits.groups[-2:] == [(27, False), (27, True)]
    assert fits.notes[0] == "Left out 1 row with store or big missing."
    assert_same_fit(fits[27.0, True], fitline.ols("y ~ x", frame.filter(store=27, big=True)))
    assert fits.statistics()["n"].sum() <= len(frame)
    with pytest.raises(fitline.FitlineError, match="no group"):
        fits[4, True]


def test_a_group_s_fit_knows_its_rows_by_their_own_names(data):
    frame = data.to_pandas().rename(index="row {}".format)
    fit = fitline.ols("y ~ z", frame, by="store")[4]
    assert fit.influence().index.tolist() == frame.index[frame["store"] == 4].tolist()


def test_changed_or_absent_data_is_refused(data):
    columns = {name: data[name].to_numpy().copy() for name in ("store", "z", "y")}
    fits = fitline.ols("y ~ z", columns, by="store")
    copy = pickle.loads(pickle.dumps(fits))
    assert copy.coefficients().equals(fits.coefficients())
    with pytest.raises(fitline.FitlineError, match="needs the rows"):
        copy[9]
    columns["y"] += 1
    with pytest.raises(fitline.FitlineError, match="has changed"):
        fits[9]


def test_no_group_that_can_be_fitted_is_an_error(twelve):
    with pytest.raises(fitline.FitlineError, match="No group could be fitted"):
        fitline.ols("y ~ z", twelve, by="x")
    with pytest.raises(fitline.FitlineError, match="no groups"):
        fitline.ols("y ~ z", twelve.with_columns(g=None), by="g")


def test_the_plot_has_a_panel_for_each_group(data):
    fits = fitline.ols("y ~ x", data, by="store")
    with warnings.catch_warnings(action="error"):
        axes = fits.plot([0, 9, 8]).axes
    assert [ax.get_title() for ax in axes] == ["store = 0", "store = 9", "store = 8"]
    assert axes[0].texts[0].get_text().startswith("Not fitted")
    x, y = axes[1].lines[0].get_data()
    np.testing.assert_allclose(y, fits[9].predict({"x": x}))
    assert axes[1].get_ylim() == axes[2].get_ylim()


def test_the_command(data, tmp_path):
    data.write_csv(path := tmp_path / "sales.csv")
    command = ["fit", str(path), "y ~ x + z", "--by", "store"]
    shown = CliRunner().invoke(main, command).stdout
    assert "store = 0: Not fitted." in shown
    assert "store = 5: Aliased" in shown
    result = CliRunner().invoke(main, [*command, "--json", "--plot", str(tmp_path / "groups.svg")])
    assert [group["group"]["store"] for group in json.loads(result.stdout)["groups"]] == list(range(10))
    assert (tmp_path / "groups.svg").stat().st_size


def test_the_summary_names_the_condition_and_the_weights(twelve, tmp_path):
    fits = fitline.ols("y ~ x", twelve, by="h", where="x > 1", weights="1 / x")
    fits.save(tmp_path / "fits.json")
    for text in map(str, (fits, fitline.load(tmp_path / "fits.json"))):
        assert "Where    x > 1" in text and "Weights  1 / x, as precisions" in text
