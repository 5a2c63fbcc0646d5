"""A report as one HTML file that asks for nothing else."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from fitline.output.report.content import Omitted, Picture, Report


def _source(picture: Picture) -> str | Omitted:
    image = picture.rendered("svg")
    return image if isinstance(image, Omitted) else f"data:image/svg+xml;base64,{b64encode(image).decode()}"


def page(report: Report) -> str:
    template, style, script = (
        (files(__package__) / name).read_text("utf-8") for name in ("page.html", "page.css", "calculator.js")
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"kind": lambda value: type(value).__name__, "source": _source}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(template).render(
        report=report,
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
