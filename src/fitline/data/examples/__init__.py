"""The bundled tables, with their axis labels and credits."""

from dataclasses import dataclass
from pathlib import Path

from fitline.data.names import match_name

_TEXTBOOK = "as tabulated for Brase and Brase, Understandable Statistics"


@dataclass(frozen=True)
class Example:
    name: str
    rows: int
    title: str
    captions: dict[str, str]
    credit: str

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.csv")


EXAMPLES = (
    Example(
        "auto_insurance",
        63,
        "Motor insurance claims and payments in Sweden",
        {"X": "Number of claims", "Y": "Total payment (thousands of kronor)"},
        f"Swedish Committee on Analysis of Risk Premium in Motor Insurance, {_TEXTBOOK}",
    ),
    Example(
        "gmc_pickup",
        23,
        "List price and best price of GMC pickup trucks",
        {"X": "List price (thousands of dollars)", "Y": "Best price (thousands of dollars)"},
        f"Consumer's Digest, {_TEXTBOOK}",
    ),
    Example(
        "chicago_fire_theft",
        42,
        "Fires and thefts by ZIP code in Chicago",
        {"X": "Fires per 1000 housing units", "Y": "Thefts per 1000 residents"},
        f"U.S. Commission on Civil Rights, {_TEXTBOOK}",
    ),
    Example(
        "gray_kangaroos",
        45,
        "Nasal length and width of gray kangaroos",
        {"X": "Nasal length (mm × 10)", "Y": "Nasal width (mm × 10)"},
        f"Australian Journal of Zoology 28, 607-613, {_TEXTBOOK}",
    ),
    Example(
        "diabetes",
        442,
        "Progression of diabetes a year after ten baseline measurements",
        {
            "age": "Age (years)",
            "sex": "Sex (coded 1, 2)",
            "bmi": "Body mass index",
            "bp": "Average blood pressure",
            "s1": "s1: total serum cholesterol",
            "s2": "s2: low-density lipoproteins",
            "s3": "s3: high-density lipoproteins",
            "s4": "s4: total cholesterol / HDL",
            "s5": "s5: log of serum triglycerides",
            "s6": "s6: blood sugar",
            "y": "Disease progression after one year",
        },
        "Efron, Hastie, Johnstone and Tibshirani (2004), Least Angle Regression",
    ),
)


def find_example(name: str) -> Example:
    by_name = {example.name: example for example in EXAMPLES}
    return by_name[match_name(name, list(by_name), "example")]
