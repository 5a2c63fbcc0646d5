"""Whatever is passed for whichever argument, nothing but a FitlineError comes out."""

import inspect
import typing
from contextlib import suppress

import numpy as np
import pytest

import fitline
from fitline.results.entry import SharedOptions

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

JUNK = [None, -1, 2.5, np.nan, True, "zz", b"q", [None], [[1, 2], [3]], {"a": 1}, np.ones((2, 2, 2)), 1j, len]
X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 30))
DATA = {"x": X + Z, "z": Z, "g": list("abc") * 10, "y": X + Z + NOISE}
LINE, FIT = fitline.ols("y ~ x", DATA), fitline.ols("y ~ x + g", DATA)
OWNERS = {"fitline": fitline, "fit": FIT, "line": LINE, "fits": fitline.ols("y ~ x", DATA, by="g")}

# Plots and reports get a first argument that is refused, which spares drawing them.
SOUND = {
    ("iv",): ["y ~ 1 | x ~ z", DATA],
    ("read", "describe", "predict", "predict_interval", "extrapolates", "update"): [DATA],
    ("table",): [[FIT, LINE]],
    ("load", "save", "example", "report", "plot"): ["name"],
    ("test", "slopes", "estimate"): ["x"],
    ("means", "pairwise"): ["g"],
    ("calibrate",): [1.0],
}
CALLS = [f"fitline.{name}" for name in fitline.__all__ if name.islower()]
CALLS += [
    f"{'line' if name in ('calibrate', 'recovery', 'detection_limit') else kind.__name__.lower()}.{name}"
    for kind in (fitline.Fit, fitline.Fits)
    for name, member in vars(kind).items()
    if inspect.isfunction(member) and name[0] != "_" and len(inspect.signature(member).parameters) > 1
]


def keywords(call, parameters):
    """The options that all fitting functions share are tried on `ols` alone."""
    for one in parameters:
        if one.kind is one.VAR_KEYWORD:
            names = [name for kind in typing.get_args(one.annotation) for name in kind.__annotations__]
            yield from (n for n in names if call == "fitline.ols" or n not in SharedOptions.__annotations__)
        elif one.kind is not one.VAR_POSITIONAL:
            yield one.name


@pytest.mark.parametrize("call", CALLS)
def test_only_fitline_errors_come_out(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    owner, name = call.split(".")
    function, usual = getattr(OWNERS[owner], name), ["y ~ x", DATA] * (owner == "fitline")
    sound = [LINE, FIT] if call == "fitline.anova" else next((SOUND[k] for k in SOUND if name in k), usual)
    options = {"window": 10} if name == "rolling" else {}
    further = list(keywords(call, list(inspect.signature(function).parameters.values())[len(sound) :]))
    if sound:
        with pytest.raises(fitline.FitlineError):
            function(*[len] * len(sound), **options)
    for junk in JUNK:
        for place in range(len(sound)):
            with suppress(fitline.FitlineError):
                function(*sound[:place], junk, *sound[place + 1 :], **options)
        for keyword in further:
            with suppress(fitline.FitlineError):
                function(*sound, **options | {keyword: junk})
