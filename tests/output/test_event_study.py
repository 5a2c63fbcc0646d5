"""The period that an event study leaves out, and its plot."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main

pytestmark = pytest.mark.filterwarnings("error::fitline.FitlineWarning")
EVENT = "treated:C(period, ref=3)"
PERIODS = (1, 2, 3, 4, 8)


def panel(units):
    random = np.random.default_rng(units)
    unit, period = np.repeat(np.arange(units), 5), np.tile(PERIODS, units)
    treated, x = 1 * (unit % 3 == 0), random.normal(size=len(unit))
    y = random.normal(size=units)[unit] + period + treated * (period > 3) + x + random.normal(size=len(unit))
    columns = {"unit": unit, "period": period, "treated": treated, "arm": np.array(["no", "yes"])[treated]}
    dummies = {f"d{one}": treated * (period == one) for one in PERIODS}
    return pl.DataFrame({**columns, **dummies, "x": x, "z": x + random.normal(size=len(x)), "y": y})


def by_hand(data, left_out=3, **options):
    names = [f"d{one}" for one in PERIODS if one != left_out]
    fit = fitline.ols(f"y ~ {' + '.join(names)} + C(unit) + C(period)", data, **options)
    return fit.coef[1:5], fit.se[1:5]


def effects(fit):
    places = [at for at, term in enumerate(fit.terms) if ":" in term and term not in fit.aliased]
    return fit.coef[places], fit.se[places]


@pytest.mark.parametrize("units", [12, 90])
@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ {EVENT} + C(unit) + C(period, ref=3)",
        f"y ~ {EVENT} + C(unit) + C(period)",
        "y ~ C(unit) + C(period, ref=3) + C(period, ref=3):arm",
        f"y ~ {EVENT} | unit + period",
        "y ~ arm:C(period, ref=3) | unit + period",
    ],
)
def test_the_period_left_out_is_the_one_asked_for(formula, units):
    data = panel(units)
    fit = fitline.ols(formula, data, se="hc1")
    np.testing.assert_allclose(effects(fit), by_hand(data, se="hc1"), 1e-9)
    np.testing.assert_allclose(fit.predict(data), fit.fitted)
    assert "3" in fit.baselines.values() and all("[3]" in term for term in fit.aliased)
    assert "baseline" in str(fit) and "aliased" not in str(fit) + str(fitline.table(fit, omit="unit"))


def test_with_no_ref_it_is_the_baseline_that_the_fit_names():
    with pytest.warns(fitline.FitlineWarning, match=r"C\(period\)\[1\]"):
        fit = fitline.ols("y ~ treated:C(period) + C(unit) + C(period)", data := panel(12))
    np.testing.assert_allclose(effects(fit), by_hand(data, 1), 1e-9)


def test_a_slope_for_each_level_keeps_them_all():
    fit = fitline.ols("y ~ x:C(period, ref=3)", panel(12))
    assert not fit.aliased and len(fit.terms) == 6 and not fit.baselines


def test_every_route_leaves_out_the_same_period():
    data, formula = panel(12), f"y ~ {EVENT} + C(unit) + C(period, ref=3)"
    expected, shuffled = fitline.ols(formula, data), data.sample(fraction=1, shuffle=True, seed=0)
    for fit in (
        fitline.ols(formula, pl.concat([data, shuffled[:9]])[:60]).update(data),
        fitline.ols(formula, data.with_columns(one=pl.lit("a")), by="one")["a"],
        fitline.cross_validate(formula, pl.concat([data, shuffled]), folds=20),
    ):
        np.testing.assert_allclose(fit.coef, expected.coef, 1e-9)
    assert fitline.iv(f"{formula} | x ~ z", data).aliased == expected.aliased


@pytest.mark.parametrize("term", [None, EVENT, "treated:C(period)", "period", "treated"])
def test_the_plot_shows_the_estimates_in_time_and_the_reference(term):
    fit = fitline.ols(f"y ~ {EVENT} + C(unit) + C(period, ref=3)", data := panel(12))
    ax, (estimates, _) = fit.plot("event", term=term, level=0.9).axes[0], by_hand(data)
    np.testing.assert_allclose(ax.lines[1].get_xydata().T, [PERIODS, np.insert(estimates, 2, 0)])
    first = fit.coefficients(0.9).filter(pl.col("term").str.contains("treated"))
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], first.row(0)[-2:])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["reference: 3"]


def test_the_plot_takes_relative_time_dates_names_and_several_arms():
    data = panel(12).with_columns(
        since=pl.when(treated=1).then(pl.col("period") - 4).otherwise(-1),
        day=pl.date(2020, "period", 1),
        name=pl.format("week {}", "period"),
        arm=pl.format("arm {}", pl.col("unit") % 3),
    )
    line = fitline.ols("y ~ C(since, ref=-1) + C(unit) + C(period)", data).plot("event").axes[0].lines[1]
    np.testing.assert_allclose(line.get_xydata().T, [[-3, -2, -1, 0, 4], np.insert(by_hand(data)[0], 2, 0)])
    days = fitline.ols("y ~ treated * C(day)", data).plot("event").axes[0].lines[1].get_xdata()
    assert np.diff(days).tolist() == [31, 29, 31, 122]
    legend = fitline.ols("y ~ arm * name", data).plot("event").axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [
        "arm[arm 1]",
        "arm[arm 2]",
        "reference: week 1",
    ]


@pytest.mark.parametrize(
    ("formula", "term", "words"),
    [
        ("y ~ x", None, "factor for time"),
        ("y ~ C(unit) + C(period)", None, "Say with term="),
        ("y ~ x + arm", "x", "factor for time"),
    ],
)
def test_the_plot_says_what_it_needs(formula, term, words):
    with pytest.raises(fitline.FitlineError, match=words):
        fitline.ols(formula, panel(12)).plot("event", term=term)


@pytest.mark.parametrize("term", ["arm:after", "after:arm", "factor(treated):after"])
def test_a_product_of_factors_beside_absorbed_effects_keeps_the_treated_cell(term):
    data = panel(12).with_columns(after=pl.col("period") > 3)
    with pytest.warns(fitline.FitlineWarning, match="Aliased"):
        fit = fitline.ols(f"y ~ {term} | unit + period", data)
    (kept,) = fit.selected
    assert "after[True]" in kept and ("arm[yes]" in kept or "(treated)[1]" in kept)
    plain = fitline.ols("y ~ I(treated * after) | unit + period", data)
    assert fit[kept].estimate == pytest.approx(plain.coef[0])


def test_the_command_line_draws_the_event_plot_and_tests_the_periods_before(tmp_path):
    data, formula = panel(30), f"y ~ {EVENT} | unit + period"
    data.write_csv(tmp_path / "panel.csv")
    model, picture = [str(tmp_path / "panel.csv"), formula, "--se", "cluster:unit"], tmp_path / "event.svg"
    assert (
        not CliRunner()
        .invoke(main, ["fit", *model, "--plot", str(picture), "--plot-kind", "event"])
        .exit_code
    )
    assert "reference: 3" in picture.read_text()
    assert "needs --plot" in CliRunner().invoke(main, ["fit", *model, "--plot-kind", "event"]).output

    first, second = (f"treated:C(period)[{period}] = 0" for period in (1, 2))
    asked = [
        "--test",
        first,
        "--test",
        second,
        "--bootstrap",
        "wild",
        "--draws",
        "99",
        "--seed",
        "3",
        "--json",
    ]
    printed = json.loads(CliRunner().invoke(main, ["ask", *model, *asked]).stdout)
    expected = fitline.ols(formula, data, se="cluster:unit").test(
        first, second, bootstrap="wild", draws=99, seed=3
    )
    assert printed["test"]["p_value"] == expected.p_value and printed["test"]["df"] == 2
