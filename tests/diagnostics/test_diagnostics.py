import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from reference_models import agree, diabetes

import fitline
from fitline import FitlineError
from fitline.cli.fit import command
from fitline.diagnostics.survey import surveyed
from fitline.estimation.rows import FittedRows
from fitline.output.plots.examining import PLOTS

ROOT = Path(__file__).parents[2]
RATES = runpy.run_path(str(ROOT / "benchmarks" / "rates" / "checks.py"))
pytestmark = pytest.mark.filterwarnings("ignore:Aliased")


@pytest.mark.parametrize(("title", "plant", "name"), RATES["SCENARIOS"])
def test_planted_faults_are_found_and_clean_data_passes(title, plant, name):
    rate = RATES["finding_rate"](plant, name, 1000, 20)
    assert rate > 0.9 if name else rate < 0.2


@pytest.mark.parametrize("case", RATES["CASES"])
def test_intervals_cover(case):
    # Three standard errors of a share of 300 either side of 95%.
    assert 0.912 <= RATES["coverage"](case, 300) <= 0.988


def test_harmless_faults_pass_on_many_rows():
    assert RATES["finding_rate"](RATES["slight"], None, 300_000, 1) == 0


def test_few_rows_do_not_pass_everything(twelve):
    checks = fitline.ols("y ~ x", twelve).check()
    assert not checks.findings
    assert {checks.for_plot(kind).verdict for kind in ("residuals", "qq", "scale-location")} == {"unclear"}


def test_diabetes_has_collinear_cholesterol_on_the_command_line():
    printed = CliRunner().invoke(command, ["example:diabetes", "--check", "--json"]).output
    first = json.loads(printed)["checks"]["results"][0]
    assert first["name"] == "collinearity"
    assert first["evidence"].startswith("VIF: s1 59, s2 39")


def test_powers_neither_raise_collinearity_nor_hide_it():
    for other, verdict in (("bp", "ok"), ("s2 + s3 + s5", "warning")):
        fit = fitline.ols(f"y ~ (s1 + {other})^2 + s1^2", "example:diabetes")
        assert fit.check()["collinearity"].verdict == verdict


def test_remedies_can_be_pasted():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
    data = {"dose mg": x, "z": z, "y": x + z + x**2 + noise * np.abs(z)}
    formula = re.search('"(.*)"', fitline.ols("y ~ `dose mg` + z", data).check()["linearity"].remedy)[1]
    assert formula == "y ~ poly(`dose mg`, 2) + z"
    uneven = fitline.ols(formula, data).check()["constant variance"]
    assert "varies with z" in uneven.summary
    mended = fitline.ols(formula, data, se=re.search('se="(.*)"', uneven.remedy)[1]).check()
    assert mended["linearity"].verdict == mended["constant variance"].verdict == "ok"


def test_right_weights_pass_and_wrong_ones_do_not():
    x, w, noise = np.random.default_rng(0).normal(size=(3, 2000))
    for scale, passes in ((np.exp(-w / 2), True), (1, False)):
        fit = fitline.ols(x, x + noise * scale, weights=np.exp(w))
        assert (fit.check()["constant variance"].verdict == "ok") == passes


@pytest.mark.parametrize("subjects", [50, 400])
def test_a_paired_design_is_not_blamed_for_its_mirrored_residuals(subjects):
    random = np.random.default_rng(0)
    subject, after = np.divmod(np.arange(2 * subjects), 2)
    y = 3 * random.normal(size=subjects)[subject] + after + random.normal(size=2 * subjects)
    fit = fitline.ols("y ~ after + C(subject)", {"y": y, "after": after, "subject": subject})
    assert np.isnan(fit.tests()["Breusch-Godfrey"].p_value)  # It would reject this true null.
    assert not fit.check().findings


def test_a_wild_row_outranks_what_it_mimics():
    first = fitline.ols("Y ~ X", "example:chicago_fire_theft").check().findings[0]
    assert first.name == "outliers"
    assert "at line 25 is" in first.summary


def test_influence_equals_refitting_without_the_row(twelve):
    fit, without = (fitline.ols("y ~ x + h", rows, weights="w") for rows in (twelve, twelve[1:]))
    row = fit.influence(dfbetas=True).row(0)
    agree(row[-3:], (fit.coef - without.coef) / (fit.se / fit.sigma * without.sigma))


def test_rows_are_named_as_the_user_knows_them(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, None, 4, 5, 6], "y": [1, 2, 3, 9, 5, 6]}, index=list("abcdef"))
    fit = fitline.ols("y ~ x", frame)
    assert list(fit.influence().index) == list(fit.influence()["row"]) == list("abdef")
    assert list(fit.worst_rows(1).index) == ["d"]
    frame.to_csv(tmp_path / "data.csv", index=False)
    assert fitline.ols("y ~ x", tmp_path / "data.csv").influence()["row"].to_list() == [2, 3, 5, 6, 7]


@pytest.mark.parametrize("method", ["influence", "check", "tests", "worst_rows"])
def test_changed_data_is_refused(method):
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    fit = fitline.ols(x, y)
    y[7] += 1
    with pytest.raises(FitlineError, match="has changed"):
        getattr(fit, method)()


def test_batches_do_not_change_the_verdicts(monkeypatch):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 60_000))
    data = {"x": x.round(1), "z": z.round(), "y": x + x * z + noise}
    whole = fitline.ols("y ~ x + z", data)
    expected = str(whole.check()), [test.statistic for test in whole.tests()]
    monkeypatch.setattr(FittedRows, "_batch_rows", 7001)
    cut = fitline.ols("y ~ x + z", data)
    assert str(cut.check()) == expected[0]
    agree([test.statistic for test in cut.tests()], expected[1], 8)
    assert len(surveyed(cut._model, "").sample.points.positions) < 21_000


@pytest.mark.parametrize(
    ("formula", "rows"),
    [
        ("y ~ x", 2),
        ("y ~ x", 3),
        ("y ~ x", 4),
        ("y ~ 1", 12),
        ("y ~ g", 12),
        ("y ~ g", 10),
        ("y ~ 0 + g + x", 12),
        ("y ~ x - 1", 12),
        ("y ~ x + I(2 * x)", 12),
        ("y ~ x + h", 6),
        ("y ~ g * x", 12),
        ("y ~ flat", 12),
        ("flat ~ x", 12),
        ("I(3 * x + 1) ~ x", 12),
        ("I(x / 10) ~ x", 12),
        ("y ~ day * h + late", 12),
        ("y ~ I(late * x) + C(w):z + w", 12),
        ("late ~ I(1 / (x - 6.5))", 12),
    ],
)
@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_awkward_fits_give_an_answer_or_a_reason(twelve, formula, rows, se):
    table = twelve.with_columns(flat=1, day=pl.col("x").cast(pl.Date), late=pl.col("z") > 4)
    fit = fitline.ols(formula, table.head(rows), se=se)
    checks, tests = fit.check(), fit.tests()
    assert len(checks.results) == 7
    assert "nan" not in re.findall(r"\w+", f"{checks} {tests}")
    assert all(test.p_value >= 0 or test.note for test in tests)
    json.dumps([checks.to_dict(), tests.to_dict()], allow_nan=False)
    assert len(fit.influence(dfbetas=True)) == rows
    assert len(fit.anova(1)) - 1 == len(fit.anova(2)) - 1 == len(fit.vif()) == len(fit.partial_r_squared())
    assert len(fit.standardised()) == len(fit.coef) - fit._model.design.terms.intercept
    if se == "hc3":
        return
    for kind in ("diagnostics", "effects"):
        try:
            assert fit.plot(kind).axes
        except FitlineError as error:
            assert re.search("no residuals|no predictor", str(error))


def test_every_plot_keeps_names_as_text(tmp_path):
    fit = fitline.ols("y ~ `$\\bad{$` * band", diabetes().rename({"bmi": "$\\bad{$"}), weights="w")
    for kind in PLOTS:
        figure = fit.plot(kind)
        figure.savefig(tmp_path / "plot.png", dpi=30)
        assert all(axes.get_xlabel() for axes in figure.axes)


def test_only_the_worst_rows_are_labelled():
    fit = fitline.ols("y ~ bmi + bp", "example:diabetes")
    labels = [text.get_text() for text in fit.plot("leverage", labels=2).axes[0].texts]
    assert labels == [str(row) for row in fit.worst_rows(2)["row"]]


def test_the_quantile_plot_has_exact_tails_on_many_rows():
    from scipy.stats import norm

    x, y = np.random.default_rng(0).standard_t(4, size=(2, 50_000))
    fit = fitline.ols(x, y)
    points = fit.plot("qq").axes[0].collections[1].get_offsets().data
    ordered = np.sort(fit.influence()["standard_residual"])
    agree(points[[0, -1]], [[norm.ppf(1e-5), ordered[0]], [norm.isf(1e-5), ordered[-1]]])
    np.testing.assert_allclose(np.interp([-1, 1], *points.T), np.quantile(ordered, norm.cdf([-1, 1])), 0.03)


def test_effects_are_in_the_original_units():
    table = fitline.example("diabetes")[1:]
    fit = fitline.ols("log(y) ~ log(bmi) + bp", table)
    (axes,) = fit.plot("effects", terms="bmi").axes
    x, y = axes.lines[0].get_data()
    assert (axes.get_ylabel(), x[0], x[-1]) == (fit._model.table.captions.get("y", "y"), *fit.ranges["bmi"])
    agree(y, np.exp(fit.predict({"bmi": x, "bp": table["bp"].median()})))


def test_effects_leave_out_cells_that_have_no_rows(twelve):
    (axes,) = fitline.ols("y ~ h / g", twelve).plot("effects", terms="g").axes
    drawn = np.ma.concatenate([marks.get_offsets()[:, 1] for marks in axes.collections[1::2]]).compressed()
    agree(drawn, twelve["g", "y"].group_by("g", maintain_order=True).mean()["y"])


def test_added_variable_points_are_the_two_residuals(twelve):
    points = fitline.ols("y ~ x + z", twelve).plot("added-variable", terms="z").axes[0].collections[0]
    residuals = [fitline.ols(f"{name} ~ x", twelve).influence()["residual"] for name in "zy"]
    agree(points.get_offsets().T, residuals)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_the_remedies_for_aliased_terms_say_what_a_refit_gives():
    random, firm = np.random.default_rng(0), np.arange(200) // 10
    data = {"firm": firm, "size": np.sin(firm), "x": random.normal(size=200), "y": random.normal(size=200)}
    data["twice"] = np.where(np.arange(200) < 7, np.nan, 2 * data["x"])
    data["year"] = np.arange(200) % 4

    def remedy(formula):
        return fitline.ols(formula, data).check()["collinearity"].remedy

    assert remedy("y ~ x + twice") == "Leave out twice: that brings back 7 rows."
    between = fitline.ols("y ~ x + size", data, se="cluster:firm")["size"]
    said = remedy("y ~ x + C(firm) + size")
    assert said.startswith("Leave out size: that gives the same fit.") and 'se="cluster:firm"' in said
    assert said.endswith(f"size is then {between.estimate:.3g}, with an error of {between.std_error:.3g}.")
    assert "Leave out" not in remedy("y ~ C(firm) + size * C(year)")  # The interaction would take its place.
    event = fitline.ols("y ~ size:C(year, ref=1) | firm + year", data)
    assert event.aliased and event.check()["collinearity"].verdict == "ok"
