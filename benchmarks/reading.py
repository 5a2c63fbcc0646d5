"""Reading files, clean and untidy, as part of a fit."""

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.formula.api as smf
from harness import Race

import fitline

ROWS = 1_000_000
NAMES = [f"x{number}" for number in range(10)]
FORMULA = "y ~ " + " + ".join(NAMES)


def fit(path):
    return fitline.ols(FORMULA, path).coef


def statsmodels_fit(frame):
    return smf.ols(FORMULA, frame).fit().params


def races(folder):
    rng = np.random.default_rng(0)
    X = rng.normal(5000, 1000, (ROWS, len(NAMES))).round(2)
    frame = pl.DataFrame(X, NAMES).with_columns(y=(X.sum(axis=1) + rng.normal(size=ROWS)).round(2))
    clean = folder / "clean.csv"
    frame.write_csv(clean)
    yield Race(
        "1,000,000 x 10, clean CSV",
        lambda: fit(clean),
        {"pandas + statsmodels": (lambda: statsmodels_fit(pd.read_csv(clean)), 2)},
    )

    def cells(name):
        return pl.col(name).cast(pl.String)

    gaps = frame.head(ROWS // 100).with_columns(x0=None, y=None)
    signs = frame.with_columns(
        x0="$" + cells("x0"),
        x1=(100 * pl.col("x1")).round(6).cast(pl.String) + "%",
        x2=cells("x2").str.replace(r"(\d)(\d{3})\.", "$1,$2."),
    )
    untidy = {
        "semicolons and decimal commas": (frame, {"separator": ";", "decimal_comma": True}),
        "every cell quoted, Windows line ends": (frame, {"quote_style": "always", "line_terminator": "\r\n"}),
        "NA in 1% of rows": (
            pl.concat([frame, gaps]).sample(fraction=1, shuffle=True, seed=0),
            {"null_value": "NA"},
        ),
        "currency, percent and thousands signs": (signs, {}),
        "separated by spaces": (frame, {"separator": " "}),
    }
    path = folder / "untidy.csv"
    for job, (rows, options) in untidy.items():
        rows.write_csv(path, **options)
        yield Race(job, lambda: fit(path), {"fitline on the clean CSV": (lambda: fit(clean), 0.5)})

    row = pl.int_range(pl.len())
    worded = frame.select(pl.lit("North").alias("g"), pl.all(), remark=pl.lit("a nail"))
    worded.write_csv(clean)
    blocks = worded.with_columns(block=row // 100)
    sums = blocks.group_by("block").agg(pl.col(*NAMES, "y").sum().round(2)).with_columns(g=pl.lit("Subtotal"))

    def sometimes(name, every, cell):
        return worded.with_columns(pl.when(row % every == 1).then(pl.lit(cell)).otherwise(name).alias(name))

    habits = {
        "an inch mark every 3,000 rows": sometimes("remark", 3000, 'a 5" nail'),
        "a cell of two lines every 10 rows": sometimes("remark", 10, '"a\nnail"'),
        "a cell of two lines in every row": worded.with_columns(remark=pl.lit('"a\nnail"')),
        "a level 'Total knee' in half the rows": sometimes("g", 2, "Total knee"),
        "a subtotal every 100 rows": pl.concat([blocks, sums], how="diagonal")
        .sort("block", maintain_order=True)
        .drop("block"),
    }
    for job, rows in habits.items():
        rows.write_csv(path, quote_style="never")
        yield Race(job, lambda: fit(path), {"fitline on the clean CSV": (lambda: fit(clean), 0.33)})

    header, *lines = clean.read_text().splitlines(keepends=True)
    pages = (f"Page {top // 50}\n{header}" + "".join(lines[top : top + 50]) for top in range(0, ROWS, 50))
    path.write_text("".join(pages))
    job = "a page number and the header every 50 rows"
    yield Race(job, lambda: fit(path), {"fitline on the clean CSV": (lambda: fit(clean), 0.33)})

    for rows, suffix, write, read in (
        (442, "csv", pl.DataFrame.write_csv, pd.read_csv),
        (10_000, "csv", pl.DataFrame.write_csv, pd.read_csv),
        (10_000, "xlsx", pl.DataFrame.write_excel, pd.read_excel),
    ):
        small = folder / f"small.{suffix}"
        write(frame.head(rows), small)
        yield Race(
            f"{rows:,} x 10, {suffix}",
            lambda small=small: fit(small),
            {"pandas + statsmodels": (lambda small=small, read=read: statsmodels_fit(read(small)), 2)},
        )
