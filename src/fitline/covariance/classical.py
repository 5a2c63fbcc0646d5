"""The errors that hold when the rows are independent and of one variance."""

from fitline.covariance.kind import CovarianceType, Sandwich, Scores, covariance_type


class Classical(CovarianceType):
    kinds = ("classical",)
    allows_uneven_variance = False

    def compute(self, scores: Scores) -> None:
        return None

    def describe(self, sandwich: Sandwich | None) -> str:
        return "classical"


CLASSICAL = covariance_type("classical")
