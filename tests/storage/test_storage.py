import base64
import copy
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline.storage.files import VERSION, checksum

KEPT = Path(__file__).parent / "models"
pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def reloaded(model, folder):
    model.save(folder / "model.json")
    return fitline.load(folder / "model.json")


def assert_same_fit(fit, loaded, new):
    assert loaded.to_dict() == fit.to_dict()
    assert np.array_equal(loaded.predict(new), fit.predict(new), equal_nan=True)
    assert loaded.predict_interval(new).equals(fit.predict_interval(new))
    assert np.array_equal(loaded._model.estimate.moments.products, fit._model.estimate.moments.products)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ . - g - w", {"weights": "w", "se": "hc3"}),
        ("log(y) ~ poly(x, 2) + scale(z) * C(h)", {"frequency_weights": "w"}),
        ("y ~ x + z + I(x + z)", {"se": "cluster:g"}),
        ("y ~ poly(x + 2009, 3, raw=True)", {"se": "hac:2"}),
        ("y ~ C(g, ref='b') + x - 1", {}),
        ("y ~ x", {"solver": "gd", "test_size": 0.25}),
        ("y ~ x", {"solver": "gd", "max_steps": 2}),
        ("y ~ 1", {}),
    ],
)
def test_a_fit_comes_back_bit_for_bit(twelve, tmp_path, formula, options):
    fit = fitline.ols(formula, twelve, **options)
    assert_same_fit(fit, reloaded(fit, tmp_path), twelve)


@pytest.mark.parametrize("se", ["classical", "hc1", "cr1:c", "cr3:c"])
def test_wide_factors_dates_and_odd_names(tmp_path, se):
    random, i = np.random.default_rng(0), np.arange(600)
    data = pl.DataFrame(
        {
            "店 id": [f'"{k}\n' for k in i % 100],
            "day": i.astype("M8[D]"),
            "c": i % 7,
            "y": random.normal(size=600),
        }
    )
    fit = fitline.ols("y ~ `店 id` + day", data, se=se)
    assert_same_fit(fit, reloaded(fit, tmp_path), data)


def test_a_model_of_arrays_still_takes_arrays(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 40))
    fit = fitline.ols(x[:, 1:], x[:, 0], se="hc0")
    assert_same_fit(fit, reloaded(fit, tmp_path), x[:, 1:].copy())


@pytest.mark.parametrize("method", ["ridge", "lasso", "lars", "best_subset", "cross_validate"])
def test_chosen_models_come_back(tmp_path, method):
    data = fitline.example("diabetes")
    model = getattr(fitline, method)("y ~ bmi + bp + C(sex)", data)
    loaded = reloaded(model, tmp_path)
    assert (type(loaded), repr(loaded)) == (type(model), repr(model))
    assert np.array_equal(loaded.predict(data), model.predict(data))


def test_no_rows_and_nothing_from_other_columns(tmp_path):
    sizes = []
    for count in (50, 5000):
        lines = [f"name{i},{i},{i % 7}" for i in range(count)]
        (tmp_path / "d.csv").write_text("\n".join(["Secret survey", "", "private,x,y", *lines]))
        reloaded(fitline.ols("y ~ x", tmp_path / "d.csv", test_size=0.2), tmp_path)
        text = (tmp_path / "model.json").read_text()
        assert not any(word in text for word in ("Secret", "private", "name1", str(tmp_path)))
        sizes.append(len(text))
    assert sizes[1] < 1.2 * sizes[0]
    with pytest.raises(fitline.FitlineError, match="is an input"):
        fitline.ols("y ~ x", tmp_path / "d.csv").save(tmp_path / "d.csv")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_each_version_still_loads(twelve, version):
    """Each holds y ~ center(x) + h on the twelve rows, weighted by w, with HC3 errors."""
    loaded = fitline.load(KEPT / f"version-{version}.json")
    fit = fitline.ols("y ~ center(x) + h", twelve, weights="w", se="hc3")
    assert loaded.se == pytest.approx(fit.se, rel=1e-12)
    assert loaded.predict_interval(twelve).to_numpy() == pytest.approx(
        fit.predict_interval(twelve).to_numpy()
    )


GOOD = (KEPT / "version-1.json").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a fitline model"),
        ("x,y\n1,2\n", "not a fitline model"),
        ('{"formula": "y ~ x"}', "not a fitline model"),
        ('{"a":' * 100_000, "not a fitline model"),
        (GOOD[:900], "damaged: it is not complete"),
        (GOOD.replace('"rows": 12', '"rows": 13'), "damaged: its checksum"),
        (GOOD.replace('"version": 1', '"version": 3'), "newer.*Upgrade"),
        (GOOD.replace('"version": 1', '"version": "1"'), "no valid version"),
    ],
    ids=range(8),
)
def test_what_is_not_a_sound_model(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.load(tmp_path / "m.json")


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "none.json", tmp_path):
        with pytest.raises(fitline.FitlineError, match="Cannot read the model"):
            fitline.load(path)


def test_a_new_layout_is_not_damage(tmp_path):
    text = json.dumps(json.loads(GOOD), indent=8, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "m.json").write_text(text, encoding="utf-8-sig")
    assert fitline.load(tmp_path / "m.json").n == 12


def sealed(content, path):
    path.write_text(json.dumps(content | {"sha256": checksum(content)}))
    return path


def test_a_formula_in_a_file_runs_nothing(tmp_path, capsys):
    content = json.loads(GOOD)
    content["recipe"]["expanded"] = "y ~ print(1)"
    with pytest.raises(fitline.FitlineError, match="damaged"):
        fitline.load(sealed(content, tmp_path / "m.json"))
    assert not capsys.readouterr().out


def places(node, path=()):
    items = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in items:
        yield (*path, key)
        yield from places(child, (*path, key))


def array(dtype, shape, value):
    data = np.full(shape, value, dtype).tobytes()
    return {"dtype": dtype, "shape": shape, "base64": base64.b64encode(data).decode()}


REMOVED = object()
ODD_VALUES = st.sampled_from(
    [
        REMOVED,
        None,
        True,
        -1,
        0,
        2,
        10**400,
        0.5,
        "nan",
        "inf",
        "",
        "text",
        "date",
        "\ud800",
        [],
        {},
        [[]],
        ["x"],
        [0],
    ]
) | st.builds(
    array,
    st.sampled_from(["float64", "int64", "bool"]),
    st.lists(st.integers(0, 5), max_size=3),
    st.integers(-1, 1),
)


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    path, data = tmp_path_factory.mktemp("fuzz") / "m.json", fitline.example("diabetes")[:60]
    row = pl.int_range(60)
    data = data.with_columns(firm=row // 10, year=row % 10, gappy=pl.when(row % 7 > 0).then("bp"))
    formula, contents = "y ~ poly(bmi, 2) + C(sex)", []
    for model in (
        fitline.ols(formula, data, se="cluster:age", solver="gd", test_size=0.2),
        fitline.lasso(formula, data),
        fitline.best_subset(formula, data),
        fitline.ols("y ~ bmi", data, by="sex"),
        fitline.ols("y ~ bmi | firm + year", data, se="cluster:firm"),
        fitline.iv("y ~ 1 | bmi ~ bp + s5", data),
        fitline.robust("y ~ bmi", data),
        fitline.quantile("y ~ bmi", data),
        fitline.deming("s1 ~ s2", data),
        fitline.ols("y ~ ns(bmi, 2) + bs(bp, 4) + cut(s5, 2)", data, where="age > 20", weights="1 / bmi"),
        fitline.ols("y ~ lag(bmi)", data, time="year", panel="firm", se="hac:1"),
        fitline.ols("y ~ gappy + C(sex)", data, impute=True),
        fitline.ols("cbind(y, bp) ~ bmi", data),
    ):
        model.save(path)
        contents.append(json.loads(path.read_text()))
    old = Path(__file__).with_name("version-1")
    contents += [json.loads((old / f"{name}.json").read_text()) for name in ("descent", "subset")]
    data = data.with_columns(x=1.0, z=0.0, g=pl.lit("a"))
    return path, data[:3], [(content, place) for content in contents for place in places(content)]


@settings(max_examples=600)
@given(st.integers(0, 10**6), ODD_VALUES)
def test_a_resealed_file_with_any_part_changed_works_or_is_refused(subjects, choice, value):
    path, data, spots = subjects
    content, (*route, last) = spots[choice * 7919 % len(spots)]
    shape = fitline.load(sealed(content, path)).predict(data).shape
    assert shape[0] == 3
    content = node = copy.deepcopy(content)
    for key in route:
        node = node[key]
    if value is REMOVED:
        del node[last]
    else:
        node[last] = value
    try:
        model = fitline.load(sealed(content, path))
        assert str(model) and model.to_dict()
        assert model.predict(data).shape == shape
        if isinstance(model, fitline.Fit):
            assert model.extrapolates(data).shape == (3,)
        if hasattr(model, "se"):
            assert len(model.predict_interval(data)) == 3
    except fitline.FitlineError as error:
        assert len(str(error)) < 600


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("solution", "coef", np.nan),
        ("solution", "unshifted_factor", 0.0),
        ("solution", "unshifted_factor", 1e308),
        ("moments", "diagonal", -1.0),
    ],
)
def test_figures_that_no_fit_could_have_are_refused_at_once(tmp_path, part, key, value):
    fitline.ols("y ~ bmi + C(sex)", "example:diabetes").save(path := tmp_path / "m.json")
    content = json.loads(path.read_text())
    record = content["estimate"][part]
    record[key] = array("float64", record[key]["shape"], value)
    with pytest.raises(fitline.FitlineError, match="damaged"):
        fitline.load(sealed(content, path))


@pytest.mark.parametrize(("size", "weight"), [(1e-100, 1.0), (1e160, 1e-100)])
def test_a_fit_in_extreme_units_is_not_taken_for_damage(tmp_path, size, weight):
    fit = fitline.ols(np.array([1.0, 2, 4, 7]) * size, [1, 3, 2, 5], weights=[weight] * 4)
    assert (reloaded(fit, tmp_path).coef == fit.coef).all()


def test_a_deming_fit_left_with_no_degrees_of_freedom_still_predicts(tmp_path):
    fitline.deming("s1 ~ s2", "example:diabetes").save(path := tmp_path / "m.json")
    content = json.loads(path.read_text())
    content["estimate"]["goodness"]["df_residual"] = 0
    assert len(fitline.load(sealed(content, path)).predict_interval({"s2": 100})) == 1


def test_an_update_of_impossible_sums_comes_to_an_end(tmp_path):
    data = fitline.example("diabetes")
    fitline.ols("y ~ bmi + C(sex)", data).save(path := tmp_path / "m.json")
    content = json.loads(path.read_text())
    moments = content["estimate"]["moments"]
    moments["diagonal"] = array("float64", moments["diagonal"]["shape"], 0.0)
    with pytest.raises(fitline.FitlineError, match="damaged"):
        fitline.load(sealed(content, path)).update(data[:9])
