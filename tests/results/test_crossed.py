"""Features in pairs, against a plain fit of columns, dummies and rows that are prepared by hand."""

import pickle
from itertools import combinations, cycle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline import FitlineError

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

OPTIONS = {
    "where": {"where": "k > -1"},
    "weights": {"weights": "1 / v^2"},
    "time": {"time": "t", "panel": "firm"},
    "by": {"by": "half"},
    "holdout": {"test_size": 0.2},
}
TERMS = {"spline": "ns(s, 2)", "cut": "cut(c, 2)", "offset": "offset(o)", "lag": "lag(a) + diff(b)"}
FEATURES = ["absorbed", "iv", "cbind", *TERMS, *OPTIONS]
ERRORS = ["classical", "cluster:state", "hc3", "hac:2", "cr3:state", "hc1", "cluster:t"]


def panel():
    """Shuffled, with gaps in the periods and in the cells."""
    random = np.random.default_rng(1)
    data = pd.DataFrame([(firm, t) for firm in range(16) for t in range(12)], columns=["firm", "t"])
    data[[*"xscoabuk", "z1", "z2", "y2"]] = random.normal(size=(len(data), 11))
    data["state"], data["half"] = data.firm // 2, np.where(data.firm % 2, "p", "q")
    data["g"], data["v"] = random.choice(list("abc"), len(data)), random.uniform(0.5, 2, len(data))
    data["e"] = data.z1 + data.z2 + data.u
    data["y"] = data.x + data.o + data.e + data.u + data.firm % 3 + random.normal(size=len(data))
    data.loc[[9, 100], "x"], data.loc[20, "y2"] = np.nan, np.nan
    return data.drop([5, 40, 77]).sample(frac=1, random_state=0).reset_index(drop=True)


DATA = panel()


def fits(features, se):
    options = {"se": se}
    for name in features & OPTIONS.keys():
        options |= OPTIONS[name]
    if "lag" in features or se == "hac:2":
        options |= OPTIONS["time"]
    function, instruments = (fitline.iv, " | e ~ z1 + z2") if "iv" in features else (fitline.ols, "")
    terms = " + ".join(["x", "g", *(term for name, term in TERMS.items() if name in features)])
    response, effects = (
        "cbind(y, y2)" if "cbind" in features else "y",
        " | firm + t" * ("absorbed" in features),
    )
    fit = function(f"{response} ~ {terms}{effects}{instruments}", DATA, **options)
    if key := ("p",) * ("by" in features) + ("y",) * ("cbind" in features):
        fit = fit[key if len(key) > 1 else key[0]]

    rows = DATA[DATA.half == "p"].reset_index(drop=True) if "by" in features else DATA
    before = rows[["firm", "t"]].merge(rows.assign(t=rows.t + 1), how="left")
    hand = rows.assign(lagged=before.a, change=rows.b - before.b, o=rows.o * ("offset" in features))
    used = hand.x.notna() & (hand.lagged.notna() | ("lag" not in features))
    used &= (hand.k > -1) | ("where" not in features)
    used &= np.isfinite(fit.residuals) | ("holdout" not in features)
    hand = hand[used].assign(y=hand.y - hand.o, w=hand.v**-2)
    knots = np.quantile(hand.s, [0, 0.5, 1])
    hand["bend"] = np.maximum(hand.s.to_numpy()[:, None] - knots[:2], 0) ** 3 @ (
        [1, -1] / (knots[2] - knots[:2])
    )
    hand["upper"] = hand.c > (hand.c.min() + hand.c.max()) / 2
    plain = {"spline": "s + bend", "cut": "upper", "lag": "lagged + change", "absorbed": "C(firm) + C(t)"}
    terms = " + ".join(["x", "g", *(term for name, term in plain.items() if name in features)])
    options = {name: options[name] for name in options.keys() & {"se", "time", "panel"}}
    twin = function(
        f"y ~ {terms}{instruments}", hand, **options, weights="w" if "weights" in features else None
    )
    return SimpleNamespace(fit=fit, twin=twin, rows=rows, hand=hand, used=used.to_numpy())


def close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), 1e-7, 1e-9)


def answers(fit):
    row, joint, ratio = fit["x"], fit.test("x = 1", "g[b] = 0"), fit.estimate("x / g[b]")
    overall = [fit.n, fit.df_residual, fit.sigma, fit.r_squared, joint.statistic, joint.p_value]
    return [row.estimate, row.std_error, row.p_value, *overall, ratio.std_error, *fit.pairwise("g").std_error]


@pytest.mark.parametrize(
    ("features", "se"),
    [
        pytest.param(set(pair), se, id="-".join([*pair, se]))
        for pair, se in zip(combinations(FEATURES, 2), cycle(ERRORS))
    ],
)
def test_two_features_equal_the_fit_by_hand(features, se, tmp_path):
    case = fits(features, se)
    fit, twin, rows, hand, used = case.fit, case.twin, case.rows, case.hand, case.used
    assert np.array_equal(np.isfinite(fit.residuals), used)
    close(fit.residuals[used], twin.residuals)
    close(fit.slopes("x").std_error, twin["x"].std_error)
    fit.save(tmp_path / "fit.json")
    for same in (fit, fitline.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        close(answers(same), answers(twin))
        close(same.predict(rows)[used], twin.predict(hand) + hand.o)
        assert str(same) == str(fit)
    if se == "classical" or "absorbed" not in features:
        close(fit.predict_interval(rows).upper[used], twin.predict_interval(hand).upper + hand.o)
    if not features & {"absorbed", "spline", "cut"}:
        close(*(one.cross_validate(2, groups="state").rmse for one in (fit, twin)))
    if "iv" in features:
        close(fit.first_stage["e"].f_statistic, twin.first_stage["e"].f_statistic)
    else:
        close(*(one.anova().set_index("term").p_value[["x", "g"]] for one in (fit, twin)))


@pytest.mark.parametrize("kind", ["mean", "prediction"])
@pytest.mark.parametrize("effects", ["firm", "firm + t", "firm + t + g"])
def test_intervals_with_absorbed_effects_equal_those_on_dummies(effects, kind):
    """The new rows have pairs of levels that were never seen together, and one firm is a singleton."""
    fitted = DATA[((DATA.firm + DATA.t) % 3 > 0) & ((DATA.firm > 0) | (DATA.t == 1))]
    dummies = " + ".join(f"C({name})" for name in effects.split(" + "))
    both = (
        fitline.ols(f"y ~ x + s {rest}", fitted, weights="v") for rest in (f"| {effects}", f"+ {dummies}")
    )
    close(*(fit.predict_interval(DATA, kind) for fit in both))


@pytest.mark.parametrize("formula", ["y ~ x | firm", "y ~ x + C(firm)", "y ~ 1 | firm"])
def test_prediction_intervals_cover_beside_the_effects_of_the_clusters(formula):
    random, firm = np.random.default_rng(0), np.tile(np.arange(400), 6)
    x, effects = random.normal(size=len(firm)), 5 * random.normal(size=400)
    data = pd.DataFrame({"firm": firm, "x": x, "y": x + effects[firm] + random.normal(size=len(firm))})
    old, new = data[:800], data[800:]
    ends = fitline.ols(formula, old, se="cluster:firm").predict_interval(new)
    assert 0.93 < new.y.between(ends.lower, ends.upper).mean() < 0.97


@pytest.mark.parametrize("options", [{"time": "t", "panel": "firm"}, {"where": "t > 1"}])
@pytest.mark.parametrize("formula", ["y ~ x | firm + t", "y ~ x + C(t)"])
def test_a_column_may_be_a_factor_a_cluster_and_a_number_at_once(formula, options, tmp_path):
    fit = fitline.ols(formula, DATA, se="cr1:firm,t", **options)
    assert fit.check()["independence"] and fit.report(tmp_path / "report.xlsx").exists()


def test_a_saved_model_asks_for_a_mean_only_where_a_difference_depends_on_it():
    saved = pickle.loads(pickle.dumps(fitline.ols("y ~ g * ns(s, 2)", DATA)))
    with pytest.raises(FitlineError, match="needs the mean of s"):
        saved.pairwise("g")


@pytest.mark.parametrize("spelling", ["2020-{:02d}-28", "28/{:02d}/2020", "2020-{:02d}", "{:02d}", "{}.50"])
@pytest.mark.parametrize("effects", ["| firm + when", "+ C(when)"])
def test_the_time_is_a_factor_too_however_a_file_spells_it(effects, spelling, tmp_path):
    DATA.assign(when=(DATA.t + 1).map(spelling.format)).to_csv(path := tmp_path / "panel.csv", index=False)
    fit = fitline.ols(f"y ~ lag(a) {effects}", path, time="when", panel="firm")
    twin = fitline.ols(f"y ~ lag(a) {effects.replace('when', 't')}", DATA, time="t", panel="firm")
    fit.save(tmp_path / "fit.json")
    close(fitline.load(tmp_path / "fit.json").predict(path), twin.predict(DATA))
    halves = fitline.ols(f"y ~ x {effects}", path, time="when", panel="firm", by="half")
    close(halves.predict(path), halves.fitted)


def test_a_date_that_is_the_time_keeps_its_plain_levels():
    dated = DATA.assign(when=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.t, "D"))
    fit = fitline.ols("y ~ C(when, ref='2020-01-03')", dated, time="when", panel="firm")
    assert fit.baselines == {"C(when)": "2020-01-03"}


def test_singletons_do_not_hide_the_held_out_rows(tmp_path):
    alone = DATA.assign(firm=DATA.firm.where(DATA.index > 5, 100 + DATA.index.to_numpy()))
    fit = fitline.ols("y ~ x + s | firm", alone, test_size=0.2)
    assert "alone in an absorbed level" in " ".join(fit.notes)
    drawn = sum(len(points.get_offsets()) for points in fit.plot("actual").axes[0].collections)
    assert drawn == fit.n + fit.holdout.n_test
    assert fit.report(tmp_path / "report.md").exists()
