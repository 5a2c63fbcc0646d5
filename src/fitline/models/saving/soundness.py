"""Whether the parts of a model that was read from a file belong together."""

import math

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.formula.block import Block, CodedColumns
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.variables import Numeric
from fitline.inference.sandwich import Sandwich
from fitline.models.estimated import Estimated
from fitline.models.model import Model
from fitline.models.saving.codec import require
from fitline.moments.moments import Moments, Tally
from fitline.solvers.solution import Line, Solution

_WORDS = range(1, 5)


def check_sound(model: Model) -> None:
    """Check what prediction and updating rest on, and then try the rest. A fault may raise anything."""
    design = model.design
    for name, levels in design.levels.items():
        require(0 < len(set(levels)) == len(levels), f"recipe.levels.{name}")
    require(set(design.levels) == {factor.column for factor in design.terms.factors}, "recipe.levels")
    _check_tally(model.tally, design)
    _check_line(model.line, design, "model.line")
    _check_shape(model.coef, "model.coef", len(design.slots), finite=False)
    for variable in design.terms.numerics:
        _evaluate(variable, design)
    if isinstance(model, Estimated):
        _check_moments(model.moments, design)
        _check_solution(model.solution, design)
        require(model.covariance.solution is model.solution, "model.covariance.solution")
        if sandwich := model.covariance.sandwich:
            _check_sandwich(sandwich, model.solution)
        model.covariance.of_predictions(_one_row(design))
        model.to_dict()
    repr(model)


def _check_shape(array: Array, path: str, *shape: int | range, kind: str = "f", finite: bool = True) -> None:
    require(array.ndim == len(shape) and array.dtype.kind == kind, path)
    for length, wanted in zip(array.shape, shape, strict=True):
        require(length in wanted if isinstance(wanted, range) else length == wanted, path)
    require(not finite or bool(np.isfinite(array).all()), path)


def _check_moments(moments: Moments, design: Design) -> None:
    size, dense = design.slot_count, design.response_slot + 1
    core = max(design.cell_blocks.values(), default=size)
    _check_shape(moments.products, "model.moments.products", _WORDS, core, size)
    _check_shape(moments.diagonal, "model.moments.diagonal", _WORDS, size - core)
    for vector in (moments.origin.shift, moments.origin.anchor):
        _check_shape(vector, "model.moments.origin", dense)
    for vector in (moments.noise, moments.jitter, moments.rounding):
        _check_shape(vector, "model.moments", size)
    require(0 <= moments.depth <= 7 and moments.weight > 0, "model.moments")


def _check_tally(tally: Tally, design: Design) -> None:
    for vector in (tally.lowest, tally.highest):
        _check_shape(vector, "the tally", len(design.measured))
    require(0 < tally.rows <= tally.observations < 2**63, "the tally")
    require(math.isfinite(tally.log_weights), "the tally")


def _check_line(line: Line, design: Design, path: str) -> None:
    _check_shape(line.shift, path, design.response_slot + 1)
    _check_shape(line.weights, path, _WORDS, design.slot_count)
    if line.scale is not None:
        _check_shape(line.scale, path, design.slot_count)
        require(bool((line.scale > 0).all()), path)


def _check_solution(solution: Solution, design: Design) -> None:
    path, count = "model.solution", len(design.slots)
    _check_line(solution.line, design, path)
    _check_shape(solution.slots, path, count, kind="i")
    _check_shape(solution.kept, path, count, kind="b")
    _check_shape(solution.coef, path, count, finite=False)
    _check_shape(solution.scale, path, design.slot_count)
    require(np.array_equal(solution.slots, design.slots) and bool((solution.scale > 0).all()), path)
    rank = directions = int(solution.kept.sum())
    if absorbed := solution.absorbed:
        levels = design.slot_count - max(design.cell_blocks.values())
        _check_shape(absorbed.weights, path, levels)
        _check_shape(absorbed.columns, path, levels, kind="i")
        require(absorbed.columns.min() >= 0 and absorbed.columns.max() < rank, path)
        require(absorbed.weights.min() > 0 and absorbed.baseline in (None, *range(levels)), path)
        directions -= levels
    _check_shape(solution.directions, path, _WORDS, rank, directions)
    _check_shape(solution.direction_root, path, rank, directions)


def _check_sandwich(sandwich: Sandwich, solution: Solution) -> None:
    path, within = "model.covariance.sandwich", solution.directions.shape[2]
    levels = solution.rank - within
    for meat in filter(None, (sandwich.meat, sandwich.blind)):
        _check_shape(meat.within, path, within, within, finite=False)
        _check_shape(meat.cross, path, levels, within, finite=False)
        _check_shape(meat.diagonal, path, levels, finite=False)
        _check_shape(meat.links, path, range(levels + 2), levels, finite=False)
    for vector in (sandwich.explained, sandwich.constant):
        _check_shape(vector, path, solution.rank, finite=False)


def _evaluate(variable: Numeric, design: Design) -> None:
    """This fails if what the variable learned is not all there."""
    if variable.plain is None:
        Evaluator(Batch(0, 1, dict.fromkeys(variable.columns, np.ones(1))), design.states).columns(variable)


def _one_row(design: Design) -> Block:
    cells = [
        CodedColumns(at, design.width(panel), np.zeros(1, np.intp))
        for panel, at in design.cell_blocks.items()
    ]
    return Block([np.ones((len(design.dense_blocks), 1))], 1, None, cells)
