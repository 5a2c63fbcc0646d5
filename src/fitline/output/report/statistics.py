"""The report's tables of coefficients, tests and rows."""

import math

from fitline.diagnostics import examine
from fitline.diagnostics.collinearity import inflations
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Number, Part, bullets
from fitline.document.numbers import fixed, probability, significant
from fitline.fitting.model import Model
from fitline.inference.anova import Anova
from fitline.output.report.findings import badge
from fitline.output.summary import method_facts, records

_WORST_ROWS = 5


def coefficients(fit: Model) -> list[Part]:
    if (covariance := fit.covariance) is None:
        terms = fit.terms
        estimates = [[terms[place], significant(fit.coef[place])] for place in fit.estimate.in_model]
        return [
            Grid(["Term", "Estimate"], estimates),
            f"There are no standard errors: {fit.estimate.why_no_errors}.",
        ]
    rows: list[list[str]] = []
    own_df = ["df"] * bool(covariance.degrees)
    for row in records(fit.coefficients()):
        term, estimate, error, t, p, low, high, *df = row.values()
        if math.isnan(estimate):
            rows.append([term, "aliased", *[""] * (5 + len(df))])
            continue
        # The ends of a narrow interval must not round to the same figure.
        digits = min(15, max(4, 2 + math.ceil(math.log10(abs(t))))) if 0 < abs(t) < math.inf else 4
        estimate, *ends = (significant(value, digits) for value in (estimate, low, high))
        tests = [fixed(t, 2), *(fixed(one, 1) for one in df), probability(p)]
        rows.append([term, estimate, significant(error), *tests, *ends])
    goodness, adjusted = fit.goodness, fit.goodness.adj_r_squared
    figures = {
        "sigma": ("Residual std. error", significant(goodness.sigma)),
        "df_residual": ("Residual df", fixed(goodness.df_residual, 0)),
        "adj_r_squared": ("Adjusted R²", Number(numbers.share(adjusted), adjusted, "0.0000")),
        "f_statistic": ("F", significant(covariance.overall_f)),
        "f_p_value": ("p of F", probability(covariance.overall_p_value)),
        "aic": ("AIC", fixed(goodness.aic, 1)),
    }
    facts = [fact for name, fact in figures.items() if name not in fit.estimate.lacks]
    table = Grid(["Term", "Estimate", "Std. error", "t", *own_df, "p", "95% low", "95% high"], rows)
    return [
        table,
        f"The standard errors are {covariance.description}.",
        Facts(facts, "figures"),
        *bullets(covariance.notes),
    ]


def anova(fit: Model) -> list[Part]:
    rows = []
    for one in Anova(fit).table(2):
        figures = significant(one.sum_sq), fixed(one.statistic, 2), probability(one.p_value)
        rows.append([one.term, fixed(one.df, 0), *("" if math.isnan(own.value) else own for own in figures)])
    return [
        Grid(["Term", "df", "Sum of squares", "F", "p"], rows),
        "Type 2: each line tests what a term adds to all the others, leaving aside those that contain it.",
    ]


def checks(fit: Model) -> list[Part]:
    rows = [
        [one.name.capitalize(), badge(one.verdict), f"{one.summary} {one.evidence}".strip()]
        for one in fit.once(examine.assumption_checks).results
    ]
    return [Grid(["Check", "Verdict", "Finding"], rows, 3)]


def tests(fit: Model) -> list[Part]:
    rows, by_note = [], dict[str, list[str]]()
    for one in examine.assumption_tests(fit):
        if computed := not math.isnan(one.statistic):
            figures = probability(one.p_value), significant(one.statistic), ", ".join(map(str, one.df))
            rows.append([one.name, *figures, one.question])
        if one.note:
            by_note.setdefault(one.note if computed else f"not computed. {one.note}", []).append(one.name)
    blocks: list[Part] = []
    if rows:
        blocks += [
            Grid(["Test", "p", "Statistic", "df", "Assumption"], rows),
            "A small p speaks against the assumption. With many rows even a harmless departure gives one, so "
            "the verdicts weigh its size too.",
        ]
    notes = [f"{', '.join(names)}: {note}" for note, names in by_note.items()]
    return blocks + bullets(notes)


def collinearity(fit: Model) -> list[Part]:
    if len(fit.design.terms.terms) < 2:
        return []
    ranked = sorted(inflations(fit), key=lambda one: -one.se_inflation)
    rows = [[one.term, fixed(one.df, 0), fixed(one.vif, 2), fixed(one.se_inflation, 2)] for one in ranked]
    return [
        Grid(["Term", "df", "VIF", "Error widened by"], rows),
        "The variance inflation factor is 1 for a term unrelated to the others. Above about 10, its own "
        "effect is hard to tell from theirs.",
    ]


def influential_rows(fit: Model) -> list[Part]:
    worst = {name: values.tolist() for name, values in examine.worst_rows(fit, _WORST_ROWS)[1].items()}
    shown = {
        "Fitted": map(significant, worst["fitted"]),
        "Residual": map(significant, worst["residual"]),
        "Leverage": (significant(value, 3) for value in worst["leverage"]),
        "Studentised": (fixed(value, 2) for value in worst["student_residual"]),
        "Cook's distance": (significant(value, 3) for value in worst["cooks_distance"]),
    }
    labels = [Number(str(label), label, "0") if type(label) is int else str(label) for label in worst["row"]]
    table = fit.data("The list of rows")
    if not table.source:
        naming = "by their index" if table.pandas_index is not None else "from 0"
    elif len(table.paths) > 1:
        naming = "from 1 through all the files"
    else:
        naming = "as in the file, counting the header line"
    return [
        Grid(["Row", *shown], list(zip(labels, *shown.values(), strict=True))),
        f"Leaving out one of these rows would move the fit most. Rows are numbered {naming}.",
    ]


def method(fit: Model) -> list[Part]:
    facts = method_facts(fit)
    return [*([Facts([("Method", fit.estimate.title), *facts])] if facts else []), *fit.estimate.sections()]
