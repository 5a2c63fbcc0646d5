"""How strong the instruments are, and the tests on them, under the fit's own kind of errors.

Each is a test in a further regression that the moments solve. Robust errors take a pass for each.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.estimation.estimate import ErrorsOf, Estimate, Uncertainty
from fitline.estimation.observations import Rows
from fitline.methods.first_stage import FirstStage, InstrumentFindings, InstrumentTest
from fitline.methods.projection import Observer, Projection, with_columns
from fitline.numerics.distributions import chi_squared_p_value, f_critical, f_p_value
from fitline.solvers.anderson_rubin import Intervals, accepted
from fitline.solvers.solution import Solution

# The instruments leave so small a share of a column only if they determine it.
_DETERMINED = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class Observed(Estimate):
    """A further regression is the fit itself with other rows, so it keeps any absorbed effects."""

    observing: Callable[[], Observer] | None = None

    def observer(self) -> Observer:
        assert self.observing
        return self.observing()


@dataclass(frozen=True, eq=False)
class _Effects:
    """The coefficients of a regression's last columns, which are orthonormal, and their errors."""

    values: Array
    errors: Uncertainty
    directions: Array
    residual_squares: float

    def covariance(self) -> Array:
        if not self.residual_squares:
            return np.zeros((len(self.values),) * 2)
        matrix = self.errors.of_directions(self.directions)
        # An instrument for one group's slope has no effect in another group, and no variance either.
        idle = np.flatnonzero(np.isnan(matrix.diagonal()) & (self.values**2 <= 1e-20 * self.residual_squares))
        matrix[idle, idle] = 0.0
        return matrix

    def along(self, combinations: Array) -> "_Effects":
        return replace(self, values=self.values @ combinations, directions=combinations.T @ self.directions)

    def limit(self, level: float) -> float:
        """The Wald statistic at which `test` starts to reject."""
        trial = np.ones(len(self.values))
        statistic, count, df = self.errors.f_test(self.directions, trial)
        wald = float(np.sum(self.errors.standardised(self.directions, trial) ** 2))
        return float(f_critical(level, count, df)) * wald / statistic

    def test(self, name: str) -> InstrumentTest:
        statistic, count, df = self.errors.f_test(self.directions, self.values)
        return InstrumentTest(name, statistic, count, df, float(f_p_value(statistic, count, df)))

    def effective_f(self) -> float:
        """Montiel Olea and Pflueger's. Under classical errors it is the usual F."""
        noise = float(np.trace(self.covariance()))
        return float(self.values @ self.values) / noise if noise else math.inf


class _Regressions:
    def __init__(self, estimate: Observed, projection: Projection, errors_of: ErrorsOf) -> None:
        self.estimate, self.projection, self.errors_of = estimate, projection, errors_of
        self.solved = solved = projection.solved
        self.q, self.p = solved.links.shape

    def on_instruments(self, endogenous: Array, residual: float = 0.0) -> _Effects:
        """Of this combination of U and e."""
        solved, first = self.solved, self.solved.first
        values = solved.links @ endogenous + residual * solved.gaps
        total = float(endogenous @ endogenous) + residual**2 * solved.least_squares.residual_squares

        def observing() -> Observer:
            left = solved.combinations(np.concatenate([-values, endogenous, [residual]])[:, None])
            read = self.projection.reader(left, first.precise)

            def observe(batch: Batch) -> Rows:
                block, found = read(batch)
                return Rows(batch, block, found[0])

            return observe

        return self._effects(first, values, total, observing)

    def with_first_residuals(self) -> _Effects | None:
        """Of the response on the model's columns and the first stage's residuals, if there are any."""
        solved, plain = self.solved, self.solved.least_squares
        left, correlations, right = np.linalg.svd(solved.links, full_matrices=False)
        free = 1 - correlations**2 > _DETERMINED
        if not (count := int(free.sum())):
            return None
        # Orthonormal, and orthogonal to U: what the projections add to the model's own columns.
        added = np.vstack([left, -right.T * correlations, np.zeros(self.p)])[:, free]
        added /= np.sqrt(1 - correlations[free] ** 2)
        values = solved.gaps @ added[: self.q]
        residual = np.eye(len(added))[-1] - added @ values
        # The added columns borrow the slots of some instruments.
        borrowed = solved.first.slots[solved.first.kept][-count:]
        shift, scale = solved.first.predictor.shift.copy(), solved.first.scale.copy()
        shift[borrowed[borrowed < len(shift)]], scale[borrowed] = 0.0, 1.0
        solution = replace(
            plain,
            slots=np.append(solved.places[plain.slots], borrowed),
            kept=np.append(plain.kept, np.ones(count, bool)),
            coef=np.append(plain.coef, values),
            predictor=replace(solved.first.predictor, shift=shift),
            inverse_factor=_bordered(plain.inverse_factor, count),
            unshifted_factor=_bordered(plain.unshifted_factor[None], count)[0],
            scale=scale,
        )

        def observing() -> Observer:
            columns = solved.combinations(np.column_stack([added, residual]))
            read = self.projection.reader(columns, solution.precise)

            def observe(batch: Batch) -> Rows:
                block, found = read(batch)
                lows = {slot: low for slot, low in block.lows.items() if slot not in borrowed}
                # The model's own widest factor stays last, where an eliminated one is looked for.
                cells = sorted(
                    block.cells, key=lambda coded: coded.offset == solved.places[-1] + 1 - coded.width
                )
                block = replace(block, lows=lows, cells=cells)
                return Rows(batch, with_columns(block, borrowed, found[:-1], lambda _, own: own), found[-1])

            return observe

        return self._effects(solution, values, plain.residual_squares, observing)

    def _effects(
        self,
        solution: Solution,
        values: Array,
        total: float,
        observing: Callable[[], Observer],
    ) -> _Effects:
        estimate, count = self.estimate, len(values)
        left = total - float(values @ values)
        left *= left > _DETERMINED * total
        df = estimate.goodness.df_residual + self.solved.least_squares.rank - solution.rank
        sigma = math.sqrt(left / df) if df > 0 else math.nan
        goodness = replace(
            estimate.goodness, total_squares=total, residual_squares=left, df_residual=df, sigma=sigma
        )
        own = {"design": self.projection.joint, "moments": None, "solution": solution, "goodness": goodness}
        own |= {"coef": solution.coef, "predictor": solution.predictor, "observing": observing}
        errors = self.errors_of(replace(estimate, **own))  # type: ignore[arg-type]
        directions = np.eye(count, solution.rank, solution.unshifted_factor.shape[1] - count)
        return _Effects(values, errors, directions, left)


def _bordered(factor: Array, count: int) -> Array:
    """With `count` more columns that are already orthonormal."""
    result = np.zeros((len(factor), factor.shape[1] + count, factor.shape[2] + count))
    result[:, :-count, :-count], result[0, -count:, -count:] = factor, np.eye(count)
    return result


def _complement(columns: Array) -> Array:
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]


def examined(estimate: Observed, projection: Projection, errors_of: ErrorsOf) -> InstrumentFindings:
    regressions, solved = _Regressions(estimate, projection, errors_of), projection.solved
    (q, p), plain = solved.links.shape, solved.least_squares
    if not p:
        return InstrumentFindings()
    # In units of sigma, so that the quadratics of Anderson and Rubin are well scaled.
    unit, lengths = math.sqrt(estimate.goodness.df_residual), solved.endogenous_lengths
    sizes = np.linalg.norm(lengths, axis=0) / unit
    stages = [regressions.on_instruments(column) for column in (lengths / sizes).T]
    terms = [estimate.terms[place] for place in np.flatnonzero(plain.kept)[-p:]]
    described = tuple(
        _first_stage(regressions, terms[place], place, stages[place], sizes[place]) for place in range(p)
    )
    findings = InstrumentFindings(described, robust=stages[0].errors.description != "classical")
    if not (sigma := estimate.goodness.sigma) > 0:
        return replace(findings, overidentification=InstrumentTest("Sargan") if q > p else None)
    if controlled := regressions.with_first_residuals():
        findings = replace(findings, wu_hausman=controlled.test("Wu-Hausman"))
    if q == p > 1:
        return findings
    step = -solved.correction / sigma
    reduced = regressions.on_instruments(step, 1 / sigma)
    if q > p:
        findings = replace(findings, overidentification=_overidentification(regressions, reduced, findings))
    if p == 1:
        both = regressions.on_instruments(step + lengths[0] / sizes[0], 1 / sigma)
        centre, scale = float(estimate.coef[plain.kept][-1]), sigma / float(sizes[0])
        found = _anderson_rubin(reduced, stages[0], both, findings.robust)
        found = found and tuple((centre + scale * low, centre + scale * high) for low, high in found)
        findings = replace(findings, anderson_rubin=found)
    return findings


def _first_stage(
    regressions: _Regressions, term: str, place: int, stage: _Effects, size: float
) -> FirstStage:
    solved, q, p = regressions.solved, regressions.q, regressions.p
    first, conditional = solved.first, stage
    if p > 1:
        # Sanderson and Windmeijer: what the instruments explain of it that the other endogenous terms do not.
        projected = solved.links @ (lengths := solved.endogenous_lengths)
        others = np.delete(projected, place, axis=1)
        recipe = np.insert(-np.linalg.lstsq(others, projected[:, place], rcond=0.0)[0], place, 1.0)
        conditional = regressions.on_instruments(lengths @ recipe).along(_complement(others))
    labels = [column.label for column in regressions.projection.joint.columns]
    kept = first.kept[len(first.kept) - (len(labels) - len(solved.least_squares.kept)) :]
    root = first.unshifted_factor[-q:, -q:] * size
    variances = np.einsum("ij,ij->i", root @ stage.covariance(), root)
    explained = float(stage.values @ stage.values)
    return FirstStage(
        term,
        tuple(label for label, used in zip(labels[-len(kept) :], kept, strict=True) if used),
        root @ stage.values,
        np.sqrt(np.where(variances >= -1e-13 * np.abs(variances).max(), np.abs(variances), np.nan)),
        stage.effective_f(),
        conditional.effective_f(),
        explained / (explained + stage.residual_squares),
    )


def _overidentification(
    regressions: _Regressions, reduced: _Effects, so_far: InstrumentFindings
) -> InstrumentTest:
    """Whether the instruments explain the residuals, in the directions that the estimate leaves free."""
    spare = reduced.along(_complement(regressions.solved.links))
    if so_far.robust:
        return spare.test("Robust Basmann")
    explained, count = float(spare.values @ spare.values), len(spare.values)
    # Absorbed effects each use up a row.
    rows = regressions.estimate.goodness.df_residual + regressions.solved.least_squares.rank
    statistic = rows * explained / (explained + reduced.residual_squares)
    return InstrumentTest("Sargan", statistic, count, math.inf, float(chi_squared_p_value(statistic, count)))


def _anderson_rubin(reduced: _Effects, stage: _Effects, both: _Effects, robust: bool) -> Intervals | None:
    """The t at which the instruments do not explain the residual less t times the endogenous column."""
    if not math.isfinite(limit := reduced.limit(0.95)):
        return None
    # Every kind of covariance is quadratic in the residuals, so three of them give it for every t.
    own, other, summed = (
        one.covariance() if robust else one.covariance()[0, 0] for one in (reduced, stage, both)
    )
    covariances = np.array([own, own + other - summed, other])
    if not np.isfinite(covariances).all():
        return None
    return accepted(np.array([reduced.values, -stage.values]), covariances, limit)
