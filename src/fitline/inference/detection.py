"""The least amounts that a calibration can tell from a blank, detect and quantify, as in DIN 32645."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Grid, Heading, Number, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import FitlineError, check_choice, check_whole
from fitline.fitting.model import Model
from fitline.inference.calibration_curve import CalibrationCurve, roots
from fitline.numerics.distributions import t_critical

_WHAT = "A detection limit"


@dataclass(frozen=True, repr=False)
class DetectionLimits(Printable):
    """Amounts in the predictor's units; infinite where no amount is enough. As a float, it is `detection`."""

    decision: float
    detection: float
    quantification: float
    critical_reading: float
    """The reading at the decision limit, on the scale of the formula's response."""
    alpha: float
    beta: float
    k: float
    replicates: int
    method: str
    predictor: str
    response: str
    notes: tuple[str, ...]

    def __float__(self) -> float:
        return self.detection

    @property
    def definitions(self) -> dict[str, str]:
        reading = f"{self.response} = {numbers.number(self.critical_reading, 6)}"
        return {
            "decision": f"a blank reads beyond this ({reading}) {100 * self.alpha:g}% of the time",
            "detection": f"this much reads beyond the decision limit {100 * (1 - self.beta):g}% of the time",
            "quantification": f"the {100 * (1 - self.alpha):g}% interval is ±{100 / self.k:.3g}% of this",
        }

    def to_dict(self) -> dict[str, Any]:
        return dict(numbers.plain(asdict(self) | {"definitions": self.definitions}))

    def _parts(self) -> list[Part]:
        rows = [
            [name, Number(numbers.number(value := getattr(self, name), 4), value), definition]
            for name, definition in self.definitions.items()
        ]
        source = "DIN 32645" if self.method == "din" else "the prediction band"
        mean = "one reading" if self.replicates == 1 else f"the mean of {self.replicates:,} readings"
        return [
            Heading(f"Limits by {source}, for {mean}"),
            Grid(["limit", self.predictor, "definition"], rows),
            *bullets(self.notes),
        ]


def _one_sided(risk: float, df: Any) -> Any:
    return t_critical(1 - 2 * risk, df) if risk < 0.5 else 0.0


def detection_limits(
    model: Model, alpha: float, beta: float | None, k: float, replicates: int, method: str
) -> DetectionLimits:
    beta = alpha if beta is None else beta
    for name, risk in (("alpha", alpha), ("beta", beta)):
        if not (isinstance(risk, Real) and 1e-12 <= risk <= 0.5):
            raise FitlineError(f"{name} is a risk above 0 and up to 0.5, not {risk!r}. For 1%, write 0.01.")
    if not (isinstance(k, Real) and 1 <= k < math.inf):
        raise FitlineError(f"k must be 1 or more, not {k!r}. For an interval of ±10%, write 10.")
    check_whole("replicates", replicates, 1, 10**9)
    check_choice("method", method, ("din", "band"))
    model.errors("detection limits")
    model.require_convergence(_WHAT)
    with np.errstate(all="ignore"):
        curve = CalibrationCurve.of(model, True, _WHAT)
        *found, notes = _limits(curve, alpha, beta, k, replicates, method)
    return DetectionLimits(*found, alpha, beta, k, replicates, method, curve.name, model.response, notes)


def _limits(
    curve: CalibrationCurve, alpha: float, beta: float, k: float, replicates: int, method: str
) -> tuple[float, float, float, float, tuple[str, ...]]:
    sign, name, zero = curve.direction, curve.name, np.zeros(1)
    blank, (lowest, highest) = curve.at(zero), curve.model.ranges[name]
    if not (np.isfinite(blank.height[0]) and curve.grid[0] <= 0 < curve.grid[-1]):
        raise FitlineError(
            f"{_WHAT} needs the curve at {name} = 0, which this one does not reach. "
            "Fit a straight line to the lowest standards, chosen with where=."
        )
    if not blank.line_variance[0] + curve.model.goodness.sigma > 0:
        raise FitlineError(f"{_WHAT} needs the standards' scatter, and these show none. Add more standards.")
    notes, floor = [], 0.0
    at_lowest = curve.at(np.array([lowest])).own_variance[0]
    if curve.weight and not at_lowest * 1e-12 < blank.own_variance[0] < np.inf:
        floor = lowest
        notes.append(
            f"The weights give a blank no spread, so below {name} = {lowest:g} the lowest standard's is used."
        )

    def own(x: Array) -> Array:
        return np.asarray(curve.at(np.maximum(x, floor)).own_variance / replicates)

    def least(excess: Callable[[Array], Array]) -> float:
        grid = np.append(0.0, curve.grid[curve.grid > 0])
        if not len(enough := np.flatnonzero(excess(grid) >= 0)):
            return math.inf
        return float(roots(excess, grid[enough[:1] - 1], grid[enough[:1]])[0]) if enough[0] else 0.0

    critical = blank.height + sign * _one_sided(alpha, blank.df) * np.sqrt(blank.line_variance + own(zero))

    def detected(x: Array) -> Array:
        points = curve.at(x)
        line = blank if method == "din" else points
        margin = _one_sided(beta, line.df) * np.sqrt(line.line_variance + own(x))
        return np.asarray(sign * (points.height - critical) - margin)

    def quantified(x: Array) -> Array:
        points = curve.at(x)
        half_width = t_critical(1 - alpha, points.df) * np.sqrt(points.line_variance + own(x))
        return np.asarray(np.where(x > 0, x * np.abs(curve.slopes(x)), 0.0) - k * half_width)

    found = [least(lambda x: sign * (curve.heights(x) - critical)), least(detected), least(quantified)]
    if found[2] > highest:
        notes.append("No amount within the standards' range can be quantified so closely.")
    elif not curve.weight and highest > 100 * found[0]:
        notes.append(
            "The standards run far above these limits, and a blank is taken to scatter as they do. "
            "Fit the lowest standards alone, or give weights."
        )
    return found[0], found[1], found[2], float(critical[0]), tuple(notes)
