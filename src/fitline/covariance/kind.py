"""The contract of a kind of standard errors. A subclass in any file of this room is found by its `kinds`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.errors import FitlineError
from fitline.records import cached_property, record
from fitline.resampling.scheme import FoldScheme

if TYPE_CHECKING:
    from fitline.covariance.degrees import DegreesOfFreedom
    from fitline.covariance.meat import Meat, Whitened
    from fitline.estimation.observations import Rows
    from fitline.estimation.rows import FittedRows

Result = TypeVar("Result")


@record
class Sandwich:
    """The coefficients' covariance is R `meat` R', where R is the solution's root."""

    meat: Meat
    explained: Array
    """The fitted values less their mean, in the meat's coordinates; the overall F tests them."""
    constant: Array
    """A column of ones, in those coordinates."""
    clusters: tuple[int, ...] = ()
    leverage_one_rows: int = 0
    leverage_one: Meat | None = None
    """Not zero in the directions that only those rows, or single clusters, inform, if that is undefined."""
    degrees: DegreesOfFreedom | None = None
    """Where each test has degrees of freedom of its own."""
    gap: float | None = 1.0
    """The least 1 - leverage that a residual was divided by, which magnifies rounding. None if unknown."""
    scaling: float = 1.0
    """What the meat was multiplied by, for absorbed effects that it could not be adjusted for exactly."""


class Scores:
    """One pass over a fit's rows, with their design in the coordinates where the bread is the identity."""

    def __init__(self, fitted: FittedRows) -> None:
        self.fitted, self.estimate = fitted, fitted.estimate
        self.n, self.rank = fitted.estimate.tally.observations, fitted.solution.rank
        self.parameters = self.n - self.estimate.goodness.df_residual
        """All that was estimated, which may be more than the `rank` of the columns."""
        self._sums = np.zeros((2, self.rank))

    def _visit(self, work: Callable[[Rows, Whitened], Result]) -> Callable[[Rows], tuple[Result, Array]]:
        from fitline.covariance.meat import Whitener

        whiten, goodness = Whitener(self.fitted.solution), self.estimate.goodness
        centre = goodness.mean if self.estimate.columns_hold_constant else 0.0

        from fitline.estimation.observations import Rows

        def visit(rows: Rows) -> tuple[Result, Array]:
            design = whiten(rows.block)
            if (own := rows.robust_weights) is not None:
                # Rows times the roots of their weights are an ordinary fit, with the same scores.
                design = design.scaled(roots := np.sqrt(own))
                rows = Rows(rows.batch, rows.block, rows.residuals * roots)
            return work(rows, design), design.sums(
                np.array([(rows.block.response() - centre) * rows.weights, rows.weights])
            )

        return visit

    def map(self, work: Callable[[Rows, Whitened], Result]) -> Iterator[Result]:
        self._sums = np.zeros((2, self.rank))
        for result, sums in self.fitted.map(self._visit(work)):
            self._sums += sums
            yield result

    def reduce(
        self, work: Callable[[Rows, Whitened], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        result, self._sums = self.fitted.reduce(
            self._visit(work), lambda a, b: (merge(a[0], b[0]), a[1] + b[1])
        )
        return result

    def sandwich(self, meat: Meat) -> Sandwich:
        """Call it after the pass."""
        return Sandwich(meat, self._sums[0], self._sums[1])


_TYPES: dict[str, type[CovarianceType]] = {}


@dataclass(frozen=True)
class CovarianceType(ABC):
    """What `se="kind:argument"` asks for. A subclass checks its argument in `__post_init__`."""

    kinds: ClassVar[tuple[str, ...]] = ()
    usage: ClassVar[str] = ""
    """What follows the colon, as in "LAGS", if anything may."""
    allows_uneven_variance: ClassVar[bool] = True
    allows_dependence: ClassVar[bool] = False

    kind: str
    argument: str = ""

    def __init_subclass__(cls) -> None:
        _TYPES.update(dict.fromkeys(cls.kinds, cls))

    @abstractmethod
    def compute(self, scores: Scores) -> Sandwich | None:
        """None stands for sigma² times the bread."""

    @cached_property
    def name(self) -> str:
        return f"{self.kind}:{self.argument}" if self.argument else self.kind

    @property
    def clusters(self) -> tuple[str, ...]:
        return ()

    @property
    def by_leverage(self) -> bool:
        """Whether the meat of some columns may depend on the others, and not only on their own scores."""
        return True

    @property
    def required(self) -> Mapping[str, Kind | None]:
        """The further columns that it reads."""
        return dict.fromkeys(self.clusters, Kind.TEXT)

    def describe(self, sandwich: Sandwich | None) -> str:
        return f"robust ({self.name.upper()})"

    def fold_scheme(self) -> FoldScheme:
        """Rows that the errors treat as dependent must not be on both sides of a split."""
        return FoldScheme()


# Where to look first, since importing every file takes 15 ms.
_HOMES = {"hc": "heteroskedastic", "cr": "clustered", "cluster": "clustered", "hac": "serial"}
_HOMES |= dict.fromkeys(("kernel", "jackknife", "sandwich"), "own")


def covariance_type(se: str) -> CovarianceType:
    return _parsed(str(se))


@lru_cache(maxsize=32)
def _parsed(se: str) -> CovarianceType:
    kind, colon, argument = (part.strip() for part in se.partition(":"))
    if home := _HOMES.get((kind := kind.lower()).rstrip("0123")):
        import_module(f"{__package__}.{home}")
    if kind not in _TYPES or (colon and not _TYPES[kind].usage):
        from pathlib import Path

        for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
            import_module(f"{__package__}.{path.stem}")
    if kind not in _TYPES or (colon and not _TYPES[kind].usage):
        usages = (f"{name}:{_TYPES[name].usage}".rstrip(":") for name in _TYPES if _HOMES.get(name) != "own")
        raise FitlineError(f"se cannot be {se!r}. Choose from: {', '.join(usages)}.")
    return _TYPES[kind](kind, argument)
