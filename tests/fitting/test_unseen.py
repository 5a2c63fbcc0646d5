import io

import gappy
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner

import fitline
from fitline.cli import main

DATA = gappy.table()
NEW = gappy.table(4, seed=1).assign(g=["new", "p", "new", "q"], h=["u", "new", "new", "v"])


def averaged(predict, weights=None):
    """Row by row, over every level that an unseen one could have been."""
    weights = pd.Series(1.0, DATA.index) if weights is None else DATA[weights]
    shares = {name: weights.groupby(DATA[name]).sum() / weights.sum() for name in "gh"}
    results = []
    for row in NEW.to_dict("records"):
        g, h = (shares[name] if row[name] == "new" else {row[name]: 1.0} for name in "gh")
        results.append(
            sum(p * q * predict(row | {"g": a, "h": b}) for a, p in g.items() for b, q in h.items())
        )
    return np.concatenate(results)


@pytest.mark.parametrize(
    ("method", "formula", "options"),
    [
        (fitline.ols, "y ~ a + g * h + b:g + offset(w)", {"weights": "w"}),
        (fitline.ols, "y ~ a:g:h", {}),
        (fitline.ols, "y ~ a + b:g | g + h", {}),
        (fitline.ridge, "y ~ a * g + h", {"alpha": 2}),
        (fitline.best_subset, "y ~ a + b + g + h + w", {}),
    ],
)
def test_an_unseen_level_is_blank_or_the_average(method, formula, options, tmp_path):
    method(formula, DATA, **options).save(tmp_path / "model.json")
    fit = fitline.load(tmp_path / "model.json")
    assert fit.predict(NEW, unseen="average") == pytest.approx(averaged(fit.predict, options.get("weights")))
    assert np.isnan(fit.predict(NEW, unseen="blank")).tolist() == [True, True, True, False]
    with pytest.raises(fitline.FitlineError, match='unseen="average"'):
        fit.predict(NEW)


def test_an_update_moves_the_average():
    updated, whole = fitline.ols("y ~ g * h", DATA[:200]).update(DATA[200:]), fitline.ols("y ~ g * h", DATA)
    assert updated.predict(NEW, unseen="average") == pytest.approx(whole.predict(NEW, unseen="average"))


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_the_interval_for_the_average_is_statsmodels(se):
    import patsy

    peer = smf.ols("y ~ a * g + h", DATA).fit(cov_type="HC3" if se == "hc3" else "nonrobust", use_t=True)
    names = peer.model.exog_names

    def design_row(row):
        both = pd.concat([DATA, pd.DataFrame([row])])
        return patsy.dmatrix("a * g + h", both, return_type="dataframe")[names].to_numpy()[-1:]

    found = fitline.ols("y ~ a * g + h", DATA, se=se).predict_interval(NEW, "mean", unseen="average")
    assert found[["lower", "upper"]].to_numpy() == pytest.approx(peer.t_test(averaged(design_row)).conf_int())


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ x + C(g)"}, {"formula": "y ~ x | g"}, {"formula": "y ~ x", "by": "g"}]
)
def test_intervals_at_a_new_level_cover_new_cases(options):
    random, covered = np.random.default_rng(0), []
    for _ in range(25):
        g, x = np.append(np.repeat(np.arange(12), 10), np.arange(12, 112)), random.normal(size=220)
        data = pd.DataFrame({"g": g, "x": x, "y": x + random.normal(0, 3, 112)[g] + random.normal(size=220)})
        bounds = fitline.ols(data=data[:120], **options).predict_interval(data[120:], unseen="average")
        covered += list(data.y[120:].between(bounds.lower, bounds.upper))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("kind", ["mean", "prediction"])
def test_absorbing_a_factor_changes_no_interval(kind):
    absorbed, written = (
        fitline.ols(formula, DATA).predict_interval(NEW, kind, unseen="average").to_numpy()
        for formula in ("y ~ a * h | g", "y ~ a * h + g")
    )
    assert absorbed == pytest.approx(written)


def test_an_unseen_group():
    fits = fitline.ols("log(y) ~ a + h", DATA, by="g")
    assert fits.predict(NEW.iloc[[0, 3]], unseen="average") == pytest.approx(averaged(fits.predict)[[0, 3]])
    assert np.isnan(fits.predict(NEW, unseen="blank")).tolist() == [True, True, True, False]
    logs = fits.predict_interval(NEW, unseen="average")
    assert fits.predict_interval(NEW, unseen="average", scale="original").equals(np.exp(logs))
    centred = fitline.ols("scale(y) ~ a", DATA, by="g").predict(DATA, scale="original")
    assert centred == pytest.approx(fitline.ols("y ~ a", DATA, by="g").predict(DATA))


@pytest.mark.parametrize(
    ("left", "undo"),
    [
        ("log(y)", np.exp),
        ("log10(y + 1)", lambda v: 10**v - 1),
        ("I(1 / y)", np.reciprocal),
        ("log(y / w)", np.exp),
    ],
)
def test_the_original_scale(left, undo):
    fit, new = fitline.ols(f"{left} ~ a", DATA), {"a": [1.0, None]}
    assert fit.predict(new, scale="original") == pytest.approx(undo(fit.predict(new)), nan_ok=True)
    found = fit.predict_interval({"a": 1.0}, scale="original").to_numpy()[0]
    assert found[[1, 0, 2]] == pytest.approx(np.sort(undo(fit.predict_interval({"a": 1.0}).to_numpy()[0])))


def test_wrong_options_and_a_response_that_cannot_be_undone():
    fit = fitline.ols("I(y * w) ~ a", DATA)
    for options, message in [
        ({"scale": "original"}, "turned back"),
        ({"scale": "y"}, "scale"),
        ({"unseen": 0}, "unseen"),
    ]:
        with pytest.raises(fitline.FitlineError, match=message):
            fit.predict(DATA, **options)


def test_a_lasso_needs_only_the_columns_that_it_kept():
    fit = fitline.lasso("y ~ w + a + h + log(n) + b + g", DATA, alpha=0.6)
    assert fit.selected == ["a", "b", "g[q]"]
    assert fit.predict(DATA[["a", "b", "g"]]) == pytest.approx(fit.fitted)
    assert fit.predict(DATA.assign(w=None, h="new", n=0)) == pytest.approx(fit.fitted)
    assert not fit.extrapolates(DATA[["a", "b", "g"]]).any()
    empty = fitline.lasso("y ~ a + g", DATA, alpha=99)
    assert empty.predict(DATA[["w"]]) == pytest.approx(np.full(len(DATA), DATA.y.mean()))
    both = fitline.lasso("cbind(y, w) ~ a + b + I(2 * w) + n", DATA, alpha=0.3)
    assert both.predict(DATA[["a", "b", "w"]])[:, 1] == pytest.approx(both["w"].fitted)


def command(fit, tmp_path, text, *options):
    fit.save(tmp_path / "model.json")
    result = CliRunner().invoke(main, ["predict", str(tmp_path / "model.json"), "-", *options], input=text)
    return result, pd.read_csv(io.StringIO(result.stdout or "nothing"))


@pytest.mark.parametrize(("formula", "by"), [("a + g", None), ("a | g", None), ("a", "g")])
def test_the_command_leaves_odd_rows_blank_with_their_reason(tmp_path, formula, by):
    fit, text = (
        fitline.ols(f"log(y) ~ log(w) + {formula}", DATA, by=by),
        "w,a,g\n2,1,p\n2,1,new\n2,,p\n0,1,q\n",
    )
    result, rows = command(fit, tmp_path, text)
    unseen = "no fit for this g" if by else "unseen level of g"
    assert rows.reason.fillna("").tolist() == ["", unseen, "a is missing", "log(w) is undefined"]
    assert rows.predicted_y.to_numpy() == pytest.approx(np.exp(rows["predicted_log(y)"]), nan_ok=True)
    assert rows.predicted_y.count() == 1
    assert "--unseen average" in result.stderr
    assert "median of y" in result.stderr
    assert command(fit, tmp_path, text, "--unseen", "average")[1].predicted_y.count() == 2
    assert "'new' in line 3" in command(fit, tmp_path, text, "--unseen", "error")[0].stderr


def test_the_command_gives_intervals_on_both_scales(tmp_path):
    rows = command(fitline.ols("log(y) ~ a", DATA), tmp_path, "a,b\n1,2\n", "--interval", "prediction")[1]
    assert list(rows)[2:] == [
        "predicted_log(y)",
        "lower",
        "upper",
        "predicted_y",
        "lower_y",
        "upper_y",
        "outside_range",
    ]
    assert rows.upper_y[0] == pytest.approx(np.exp(rows.upper[0]))
