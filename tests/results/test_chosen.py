"""Printing, saving, plotting and `fitline select`, for every kind of result."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main

METHODS = ["lasso", "ridge", "elastic_net", "lars", "best_subset", "cross_validate"]


@pytest.fixture(scope="module")
def data():
    diabetes = fitline.example("diabetes")
    return diabetes.with_columns(sex=pl.col("sex").replace_strict({1: "f", 2: "<m>"})).rename({"bmi": "$b_$"})


@pytest.fixture(scope="module", params=METHODS)
def result(request, data):
    return getattr(fitline, request.param)("y ~ . + log(bp)", data)


def test_predictions_follow_the_coefficients(result, data):
    columns = {**data.to_dict(), "Intercept": 1, "sex[f]": data["sex"] == "f", "log(bp)": data["bp"].log()}
    expected = sum(
        np.asarray(columns[term], float) * coef for term, coef in zip(result.terms, result.coef, strict=True)
    )
    np.testing.assert_allclose(result.predict(data), expected)
    residuals = data["y"].to_numpy() - expected
    assert result.r_squared == pytest.approx(1 - residuals.var() / data["y"].var(ddof=0))


def test_saving_and_pickling_keep_everything_but_the_rows(result, data, tmp_path):
    result.save(tmp_path / "model.json")
    for copy in (fitline.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result))):
        assert (copy.to_dict(), str(copy), copy._model.table) == (result.to_dict(), str(result), None)
        np.testing.assert_array_equal(copy.predict(data), result.predict(data))


def test_there_are_no_p_values(result):
    assert not hasattr(result, "p_values") and not hasattr(result, "se")
    assert "p_value" not in json.dumps(result.to_dict(), allow_nan=False)
    assert "<m>" not in result._repr_html_()


def test_plots_draw_names_as_text(result):
    figure = result.plot()
    figure.canvas.draw()
    assert all(ax.get_title() and ax.has_data() for ax in figure.axes)
    with pytest.raises(fitline.FitlineError, match="Choose from"):
        result.plot("nothing")


def test_the_path_plot_shows_the_path(data):
    fit = fitline.lasso("y ~ .", data)
    ax = fit.plot("path").axes[0]
    place = fit.terms.index("s5")
    expected = fit.path.coefs[:, place] * data["s5"].std(ddof=0)
    assert any(len(line.get_ydata()) == 100 and np.allclose(line.get_ydata(), expected) for line in ax.lines)
    assert "$b_$" in [text.get_text() for text in ax.texts]


def select(*arguments):
    return CliRunner().invoke(main, ["select", "example:diabetes", *map(str, arguments)])


@pytest.mark.parametrize(
    ("arguments", "function", "options"),
    [
        ("", "lasso", {}),
        (
            "--rule 1se --folds 5 --seed 3 --keep age",
            "lasso",
            {"rule": "1se", "folds": 5, "seed": 3, "penalty_factors": {"age": 0}},
        ),
        ("--method ridge --alpha 0 --no-standardize", "ridge", {"alpha": 0, "standardize": False}),
        (
            "--method elastic-net --l1-ratio 0.9 --groups age",
            "elastic_net",
            {"l1_ratio": 0.9, "groups": "age"},
        ),
        ("--method lars --variant lasso", "lars", {"method": "lasso"}),
        (
            "--method subset --search backward --criterion aic",
            "best_subset",
            {"method": "backward", "criterion": "aic"},
        ),
        ("--method ols --folds loo", "cross_validate", {"folds": "loo"}),
    ],
)
def test_the_command_equals_the_library(arguments, function, options):
    printed = json.loads(select("--json", *arguments.split()).stdout)
    assert printed == getattr(fitline, function)(None, "example:diabetes", **options).to_dict()


def test_the_command_saves_a_model_that_predicts(tmp_path):
    model, picture = tmp_path / "model.json", tmp_path / "path.svg"
    assert "Best subset" in select("--method", "subset", "--save", model, "--plot", picture).stdout
    assert "<svg" in picture.read_text()
    assert CliRunner().invoke(main, ["predict", str(model), "example:diabetes"]).exit_code == 0
    for arguments in (["predict", "--interval", "mean"], ["update"]):
        refused = CliRunner().invoke(main, [*arguments, str(model), "example:diabetes"])
        assert refused.exit_code == 1 and refused.stderr.startswith("Error")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--method lars --alpha 1", 2),
        ("--l1-ratio 0.5", 2),
        ("--folds 1", 2),
        ("--keep nothing", 1),
        ("y~1", 1),
    ],
)
def test_the_command_refuses_briefly(arguments, status):
    refused = select(*arguments.split())
    assert refused.exit_code == status and "Error" in refused.stderr
