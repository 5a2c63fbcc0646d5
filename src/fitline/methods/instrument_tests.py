"""How strong the instruments are, and the tests on them, under the fit's own kind of errors."""

import math
from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.methods.auxiliary import Effects, Regressions
from fitline.methods.first_stage import (
    MOST_FOR_ROBUST_INTERVAL,
    FirstStage,
    InstrumentFindings,
    InstrumentTest,
)
from fitline.numerics.distributions import chi_squared_critical, chi_squared_p_value
from fitline.solvers.anderson_rubin import Intervals, accepted


def _complement(columns: Array) -> Array:
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]


def examined(regressions: Regressions) -> InstrumentFindings:
    estimate, solved = regressions.estimate, regressions.solved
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
    # A robust Wald test of several instruments rejects too often. One whose errors suppose the null does not.
    null = findings.robust and q > p
    reduced = regressions.on_instruments(step, 1 / sigma, null)
    if q > p:
        findings = replace(findings, overidentification=_overidentification(regressions, reduced, null))
    if p == 1 and not (null and q > MOST_FOR_ROBUST_INTERVAL):
        column = lengths[0] / sizes[0]
        stage = regressions.on_instruments(column, null=True) if null else stages[0]
        both = regressions.on_instruments(step + column, 1 / sigma, null)
        centre, scale = float(estimate.coef[plain.kept][-1]), sigma / float(sizes[0])
        found = _anderson_rubin(reduced, stage, both, null)
        found = found and tuple((centre + scale * low, centre + scale * high) for low, high in found)
        findings = replace(findings, anderson_rubin=found)
    return findings


def _first_stage(regressions: Regressions, term: str, place: int, stage: Effects, size: float) -> FirstStage:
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


def _overidentification(regressions: Regressions, reduced: Effects, robust: bool) -> InstrumentTest:
    """Whether the instruments explain the residuals, in the directions that the estimate leaves free."""
    spare = reduced.along(_complement(regressions.solved.links))
    explained, count = float(spare.values @ spare.values), len(spare.values)
    # Absorbed effects each use up a row.
    rows = regressions.estimate.goodness.df_residual + regressions.solved.least_squares.rank
    statistic = spare.wald() if robust else rows * explained / (explained + reduced.residual_squares)
    p_value = float(chi_squared_p_value(statistic, count))
    return InstrumentTest("Hansen" if robust else "Sargan", statistic, count, math.inf, p_value)


def _anderson_rubin(reduced: Effects, stage: Effects, both: Effects, null: bool) -> Intervals | None:
    """The t at which the instruments do not explain the residual less t times the endogenous column."""
    limit = float(chi_squared_critical(0.95, len(reduced.values))) if null else reduced.limit(0.95)
    # Every kind of covariance is quadratic in the residuals, so three of them give it for every t.
    own, other, summed = (
        one.covariance() if null else one.covariance()[0, 0] for one in (reduced, stage, both)
    )
    covariances = np.array([own, own + other - summed, other])
    if not (np.isfinite(covariances).all() and math.isfinite(limit + reduced.wald())):
        return None
    return accepted(np.array([reduced.values, -stage.values]), covariances, limit)
