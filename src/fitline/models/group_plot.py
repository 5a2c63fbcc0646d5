"""What each panel of `GroupFits.plot` shows."""

from fitline.document import numbers
from fitline.inference.cloud import Cloud
from fitline.models.fit import Fit
from fitline.models.plotting import profile_of
from fitline.output.plots.fitted import Band, Scatter
from fitline.output.plots.groups import Picture


def picture_of(fit: Fit) -> Picture:
    quality = f"R² {numbers.decimals(fit.r_squared)}, n = {fit.n:,}"
    if (profile := profile_of(fit)) is None:
        cloud = fit.fitted_rows("A plot").reduce(
            lambda rows: Cloud.of(rows.fitted, rows.response), Cloud.__add__
        )
        return Picture(Scatter([cloud], f"Predicted {fit.response}", f"Actual {fit.response}"), quality)
    work, _ = fit.interval_work(fit.data("A plot"), "mean", 0.95, None)
    y, lower, upper = work(profile.batch, profile.block).T
    if (
        fit.design.terms.intercept
        and len(fit.terms) == 2
        and fit.design.terms.variables[0].label in fit.ranges
    ):
        quality = f"slope {numbers.number(fit.coef[1], 3)}, {quality}"
    return Picture(profile.scatter, quality, (profile.x, y), Band("95% confidence", lower, upper))
