"""Gradient descent on a least squares loss. The moments give the gradient over all the rows in p² steps."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.moments.moments import Moments, Origin
from fitline.solvers.solution import LinearPredictor

# Half the step that suits the steepest direction, which leaves room for an underestimate of it.
_CAUTION = 0.5
# The gradient is down to its own rounding errors.
_FLAT = 2.0**-50
_MOST_CELLS_RECORDED = 1 << 19


@dataclass(frozen=True)
class QuadraticLoss:
    """The mean squared error, over columns and a response that are scaled to a mean square of 1.

    With an intercept they are also centred, and the first coordinate is the line's height above the mean.
    """

    curvature: Array
    correlations: Array
    """Minus half the gradient at zero."""
    means: Array
    scales: Array
    """Both end with the response's."""
    height: float
    """The loss at zero."""
    intercept: bool

    @classmethod
    def of(cls, moments: Moments, slots: Array) -> "QuadraticLoss":
        """`slots` must have no aliased column."""
        intercept = bool(slots[0] == 0)
        used = np.append(slots[intercept:], moments.response)
        means, products = np.zeros(len(slots) + 1), np.zeros((len(slots) + 1, len(slots) + 1))
        if intercept:
            centred = moments.centred(used)
            means[1:], products[1:, 1:], products[0, 0] = centred.means, centred.products, moments.weight
        else:
            zeros = np.zeros(moments.response + 1)
            products = moments.about(Origin(zeros, zeros)).among(used)[0]
        products = products / moments.weight
        scales = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        scaled = products / scales / scales[:, None]
        return cls(scaled[:-1, :-1].copy(), scaled[-1, :-1], means, scales, scaled[-1, -1], intercept)

    @property
    def start(self) -> Array:
        """Where every coefficient is zero."""
        start = np.zeros(len(self.correlations))
        start[0] = -self.means[-1] / self.scales[-1]
        return start

    def steepest(self) -> float:
        """The greatest curvature, from below, by power iteration."""
        vector = 1 + np.arange(len(self.correlations)) * 0.6180339887 % 1
        for _ in range(30):
            vector = self.curvature @ (vector / np.linalg.norm(vector))
        return max(float(np.linalg.norm(vector)), 1.0)

    def coefficients(self, points: Array) -> Array:
        """Points (the last axis) as coefficients in the data's own units."""
        coef = points * (self.scales[-1] / self.scales[:-1])
        if self.intercept:
            coef[..., 0] += self.means[-1] - coef @ self.means[:-1]
        return coef

    def predictor(self, point: Array, moments: Moments, slots: Array) -> LinearPredictor:
        """It is taken about the moments' own origin, since a mean far from zero has been rounded."""
        weights, zeros = np.zeros(moments.size), np.zeros(moments.response + 1)
        weights[slots] = point * (self.scales[-1] / self.scales[:-1])
        if not self.intercept:
            return LinearPredictor(zeros, weights[None])
        offsets = replace(moments, origin=Origin(zeros, moments.origin.pilot)).means()
        weights[0] += offsets[moments.response] - weights[1:] @ offsets[1:]
        return LinearPredictor(moments.origin.shift, weights[None])

    def losses(self, points: Array) -> Array:
        """The mean squared error at each of some points, in the data's own units."""
        explained = np.einsum("ij,ij->i", points, 2 * self.correlations - points @ self.curvature)
        return np.maximum(self.height - explained, 0.0) * self.scales[-1] ** 2


@dataclass(frozen=True)
class Iterates:
    steps: Array
    """Which steps were recorded: all of them, unless they are very many. The last always is."""
    points: Array
    learning_rate: float
    arrived: bool


def descend(loss: QuadraticLoss, learning_rate: float | None, max_steps: int) -> Iterates:
    """With a `learning_rate`, the textbook iteration; else Nesterov's, restarted whenever it turns uphill."""
    rate = _CAUTION / loss.steepest() if learning_rate is None else float(learning_rate)
    curvature, correlations = loss.curvature, loss.correlations
    point = ahead = loss.start
    steps, points, stride = [0], [point], 1
    step, run, first, arrived = 0, 0, None, False
    while True:
        gradient = curvature @ ahead
        gradient -= correlations
        slope = gradient @ gradient
        first = slope if first is None else first
        arrived = slope <= (_FLAT / min(1.0, max(rate, 2.0**-10))) ** 2 * (1 + ahead @ ahead)
        # A step that is short enough never makes the gradient of a quadratic longer.
        if not arrived and learning_rate is not None and slope > 1.000001 * first:
            raise _diverged(loss, rate, step)
        if arrived or step == max_steps:
            break
        if not rate * math.sqrt(slope) < 1e100:
            raise _diverged(loss, rate, step + 1)
        previous, point = point, ahead - rate * gradient
        ahead, step = point, step + 1
        if learning_rate is None:
            move = point - previous
            run = 0 if gradient @ move > 0 else run + 1
            ahead = point + max(run - 1, 0) / (run + 2) * move
        if step % stride == 0:
            steps.append(step)
            points.append(point)
            if len(points) * len(point) > _MOST_CELLS_RECORDED:
                steps, points, stride = steps[::2], points[::2], 2 * stride
    if steps[-1] != step:
        steps.append(step)
        points.append(point)
    if arrived:
        points[-1] = ahead
    return Iterates(np.array(steps), np.array(points), rate, bool(arrived))


def _diverged(loss: QuadraticLoss, rate: float, step: int) -> FitlineError:
    return FitlineError(
        f"Gradient descent diverged: by step {step:,}, a learning rate of {rate:g} was making the loss grow. "
        f"Use a rate below {2 / loss.steepest():.3g}, or leave it out and one will be chosen."
    )
