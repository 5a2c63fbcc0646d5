"""The model file's schema. docs/model-file.md describes each key, and a change to any needs a new version."""

from collections import Counter
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from fitline.covariance.covariance import Covariance
from fitline.covariance.degrees import MeatBound, MeatMoments, StoredDf
from fitline.covariance.kind import Sandwich, covariance_type
from fitline.covariance.meat import Meat
from fitline.data.batch import Kind
from fitline.data.periods import UNITS, Period
from fitline.data.reading import ColumnReading
from fitline.data.timeline import Chronology
from fitline.document import numbers
from fitline.estimation.estimate import ESTIMATES, Estimate
from fitline.estimation.goodness import Goodness
from fitline.fitting.model import Model, without_quoted_lines
from fitline.formula.design import Design
from fitline.formula.effects import FixedEffects
from fitline.formula.learn import checked_design
from fitline.formula.row_expression import RowExpression
from fitline.formula.selection import Selection
from fitline.formula.terms import terms_with_kinds
from fitline.moments.moments import Moments, Origin, Tally
from fitline.resampling.holdout import Holdout
from fitline.resampling.scoring import Score
from fitline.schema import (
    COUNT,
    REAL,
    TEXT,
    TRUTH,
    ArrayOf,
    Converted,
    ListOf,
    MapOf,
    Nullable,
    Record,
    Scalar,
    Sizes,
    require,
)
from fitline.solvers.solution import Eliminated, LinearPredictor, Solution
from fitline.storage.effects import effects_content, with_saved_effects
from fitline.storage.level_errors import level_errors_content, taken_level_errors

TEXTS = ListOf(TEXT)
_KINDS = MapOf(Converted(Scalar(str, ("number", "text", "date")), Kind))
_COUNTS = Converted(MapOf(COUNT), Counter)
NOTES = ListOf(Converted(TEXT, str, without_quoted_lines))
READING = Record(
    ColumnReading,
    missing=TEXTS,
    not_missing=TEXTS,
    decimal=Nullable(Scalar(str, (".", ","))),
    sep=Nullable(TEXT),
    date_order=Nullable(TEXT),
    unit=TEXT,
    magnitudes=TRUTH,
    footnotes=TEXT,
    numerals=TEXTS,
    numeric_levels=TRUTH,
)
READINGS = MapOf(READING)


def _design(**saved: Any) -> Design:
    terms = terms_with_kinds(saved["terms.expanded"], saved["terms.kinds"])
    levels = saved["levels"]
    require(set(levels) == {factor.column for factor in terms.factors}, "design.levels")
    require(all(0 < len(set(own)) == len(own) for own in levels.values()), "design.levels")
    design = checked_design(replace(terms, formula=saved["terms.formula"]), levels, saved["states"])
    totals = {name: np.array(own) for name, own in saved["totals"].items()}
    for name, own in totals.items():
        require(len(own) == len(levels.get(name, ())) and ((own > 0) & (own < np.inf)).all(), "design.totals")
    return replace(design, totals=totals)


_DESIGN = Record(
    _design,
    formula=("terms.formula", TEXT),
    expanded=("terms.expanded", TEXT),
    columns=("terms.kinds", _KINDS),
    levels=MapOf(TEXTS),
    learned=("states", MapOf()),
    totals=MapOf(ListOf(REAL)),
)
_LINE = Record(
    LinearPredictor,
    shift=ArrayOf("dense slots", finite=True),
    weights=ArrayOf("words", "slots", finite=True),
    scale=Nullable(ArrayOf("slots", finite=True)),
)
_ROWS = Record(
    Tally,
    used=("rows", COUNT),
    observations=COUNT,
    log_weights=REAL,
    dropped=_COUNTS,
    lowest=ArrayOf("ranges", finite=True),
    highest=ArrayOf("ranges", finite=True),
)
_BY_SLOT = ArrayOf("slots", finite=True)
_MOMENTS = Record(
    dict,
    products=ArrayOf("words", "core slots", "slots", finite=True),
    diagonal=ArrayOf("words", "diagonal slots", finite=True),
    origin=Record(Origin, **dict.fromkeys(("shift", "pilot"), ArrayOf("dense slots", finite=True))),
    precision=Scalar(int, range(8)),
    product_error=_BY_SLOT,
    column_error=_BY_SLOT,
    input_error=("rounding", _BY_SLOT),
)
_SOLUTION = Record(
    dict,
    kept=ArrayOf("terms", dtype="bool"),
    coef=ArrayOf("terms"),
    residual_squares=REAL,
    error=REAL,
    line=("predictor", _LINE),
    inverse_factor=ArrayOf("words", "rank", "directions", finite=True),
    unshifted_factor=ArrayOf("rank", "directions", finite=True),
    scale=_BY_SLOT,
    eliminated=Nullable(
        Record(
            Eliminated,
            weights=ArrayOf("diagonal slots", finite=True),
            columns=ArrayOf("diagonal slots", dtype="int64"),
            baseline=Nullable(COUNT),
        )
    ),
)


def _period(unit: str, size: float) -> Period:
    require(0 < size < 2.0**62 and (unit == "number" or size.is_integer()), "estimate.selection.order")
    return Period(unit, size)


_ORDER = Record(
    Chronology,
    time=Nullable(TEXT),
    panel=TEXTS,
    by=TEXTS,
    period=Nullable(Record(_period, unit=Scalar(str, UNITS), size=REAL)),
)
_ROW_EXPRESSION = Nullable(Record(RowExpression.with_kinds, text=TEXT, columns=("kinds", _KINDS)))
_ESTIMATE = Record(
    dict,
    selection=Record(
        Selection,
        weights=Nullable(TEXT),
        frequency=TRUTH,
        required=_KINDS,
        order=Nullable(_ORDER),
        where=_ROW_EXPRESSION,
        weighting=_ROW_EXPRESSION,
        impute=TRUTH,
        unfilled=TEXTS,
    ),
    rows=("tally", _ROWS),
    coef=ArrayOf("terms"),
    line=("predictor", _LINE),
    goodness=Record(
        Goodness,
        centred=TRUTH,
        **dict.fromkeys(("weight", "mean", "total_squares", "residual_squares", "r_squared"), REAL),
        **dict.fromkeys(("df_model", "df_residual"), Scalar(int, range(-(2**62), 2**63))),
        **dict.fromkeys(("sigma", "adj_r_squared", "log_likelihood", "aic", "bic"), REAL),
        notes=TEXTS,
    ),
    moments=Nullable(_MOMENTS),
    solution=Nullable(_SOLUTION),
)


def _share(value: float) -> float:
    require(0 < value <= 1, "errors.sandwich.gap")
    return value


_MEAT = Record(
    Meat,
    within=ArrayOf("directions", "directions"),
    cross=ArrayOf("eliminated levels", "directions"),
    diagonal=ArrayOf("eliminated levels"),
    links=ArrayOf("any", "eliminated levels"),
)
_SANDWICH = Record(
    Sandwich,
    meat=_MEAT,
    explained=ArrayOf("rank"),
    constant=ArrayOf("rank"),
    clusters=ListOf(COUNT),
    leverage_one_rows=COUNT,
    gap=Nullable(Converted(REAL, _share)),
    scaling=REAL,
    leverage_one=Nullable(_MEAT),
    degrees=Nullable(
        Record(
            StoredDf,
            each=("coefficients", ArrayOf("rank")),
            overall=REAL,
            moments=Nullable(
                Record(
                    MeatMoments,
                    mean=ArrayOf("directions", "directions", finite=True),
                    covariance=ArrayOf("pairs", "pairs", finite=True),
                )
            ),
            bound=Nullable(
                Record(
                    MeatBound, **dict.fromkeys(("mean", "spread"), ArrayOf("bounded", "bounded", finite=True))
                )
            ),
        )
    ),
)
_SCORE = Record(Score, rmse=REAL, mae=REAL, r_squared=REAL)
_MODEL = Record(
    dict,
    estimate=_ESTIMATE,
    errors=(
        "covariance",
        Nullable(
            Record(
                dict,
                se=("errors", Converted(TEXT, covariance_type, lambda errors: errors.name)),
                sandwich=Nullable(_SANDWICH),
            )
        ),
    ),
    holdout=Nullable(
        Record(
            Holdout,
            n_train=COUNT,
            n_test=COUNT,
            seed=Nullable(COUNT),
            **dict.fromkeys(("train", "baseline_train", "test", "baseline_test"), _SCORE),
            unscored=_COUNTS,
            check_loss=Nullable(REAL),
        )
    ),
    array_columns=Nullable(TEXTS),
    pandas=TRUTH,
    notes=("remarks", NOTES),
    readings=READINGS,
)


def model_content(model: Model) -> dict[str, Any]:
    estimate = model.estimate
    content = {
        "method": estimate.name,
        "coefficients": numbers.plain(dict(zip(model.terms, model.coef, strict=True))),
        "design": _DESIGN.write(model.design),
        "details": estimate.stored.write(estimate),
        **_MODEL.write(model),
    }
    if effects := FixedEffects.of(model.design):
        content |= {"effects": effects_content(effects), **level_errors_content(estimate, effects)}
    return content


def read_model(content: dict[str, Any]) -> Model:
    content = {key: value for key, value in content.items() if key != "coefficients"}
    kind = _estimate_type(TEXT.read(content.pop("method", None), "method", {}))
    design = _DESIGN.read(content.pop("design", None), "design", {})
    if design.terms.absorbed:
        design = with_saved_effects(design, content.pop("effects", None))
    effects = FixedEffects.of(design)
    level_errors = taken_level_errors(content, effects, design.slot_count) if effects else None
    sizes, details = _sizes(design), content.pop("details", None)
    saved = _MODEL.read(content, "model", sizes)
    common, errors = saved.pop("estimate"), saved.pop("covariance")
    if common["moments"]:
        common["moments"] = Moments(**common["moments"], tally=common["tally"])
    if common["solution"]:
        common["solution"] = Solution(**common["solution"], slots=design.slots)
    estimate = kind(
        design=design, level_errors=level_errors, **common, **kind.stored.read(details, "details", sizes)
    )
    _check_parts(estimate, sizes)
    require((errors is None) == (estimate.solution is None), "errors")
    require(not (errors and errors["sandwich"]) or estimate.goodness.sigma > 0, "errors.sandwich")
    return Model(estimate, errors and Covariance(estimate=estimate, **errors), **saved)


def _estimate_type(name: str) -> type[Estimate]:
    """Only a file of fitline's own `methods` can be named."""
    if name not in ESTIMATES and name.isidentifier() and find_spec(f"fitline.methods.{name}"):
        import_module(f"fitline.methods.{name}")
    require(name in ESTIMATES, "its method")
    return ESTIMATES[name]


def _sizes(design: Design) -> Sizes:
    slots, core = design.slot_count, max(design.cell_blocks.values(), default=design.slot_count)
    dense = {"slots": slots, "dense slots": design.response_slot + 1, "core slots": core}
    return dense | {
        "diagonal slots": slots - core,
        "terms": len(design.slots),
        "ranges": len(design.measured),
    }


def _check_parts(estimate: Estimate, sizes: Sizes) -> None:
    """What the shapes alone do not show, and predictions or updates rest on."""
    tally, solution = estimate.tally, estimate.solution
    require(0 < tally.rows <= tally.observations and np.isfinite(tally.log_weights), "estimate.rows")
    require(estimate.goodness.weight > 0 and not estimate.goodness.residual_squares < 0, "estimate.goodness")
    scales = [estimate.predictor.scale, *((solution.scale, solution.predictor.scale) if solution else ())]
    require(all(scale is None or (scale > 0).all() for scale in scales), "a scale")
    if moments := estimate.moments:
        products, diagonal = moments.products, moments.diagonal
        possible = np.abs(products).max() <= 2 * moments.lengths.max() ** 2 and (diagonal[0] >= 0).all()
        require(possible and moments.weight > 0 and len(products) == len(diagonal), "estimate.moments")
    require(not estimate.is_least_squares or (moments and solution), "estimate")
    if solution is None:
        return
    levels = len(solution.eliminated.weights) if solution.eliminated else 0
    require(solution.kept.sum() == sizes["rank"] == sizes["directions"] + levels, "estimate.solution")
    require(sizes.get("eliminated levels", levels) == levels, "errors.sandwich")
    pairs = sizes["directions"] * (sizes["directions"] + 1) // 2
    require(sizes.get("pairs", pairs) == pairs, "errors.sandwich")
    require(sizes.get("bounded", solution.rank) in (solution.rank, sizes["directions"]), "errors.sandwich")
    require((np.isfinite([estimate.coef, solution.coef]) == solution.kept).all(), "estimate.coef")
    if estimate.is_least_squares and moments:  # No variance inflation factor is below 1.
        lengths = np.hypot(moments.column_squares(centred=True) ** 0.5, moments.weight**0.5 * moments.means())
        factors = (solution.unit_variances**0.5 * lengths[solution.slots])[solution.kept]
        require(((factors > 0.5) & (factors < np.inf)).all(), "estimate.solution")
    if eliminated := solution.eliminated:
        inside = eliminated.columns.min() >= 0 and eliminated.columns.max() < solution.rank
        require(
            inside and eliminated.weights.min() > 0 and (eliminated.baseline or 0) < levels,
            "estimate.solution",
        )
