"""Reading back what reports and tables wrote, and awkward data to write them from."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import openpyxl

from fitline.formula.syntax import quote

AWKWARD = [
    "<b>",
    "</script>",
    "=1+1",
    "a|b",
    "$x_1$",
    "50%",
    "[red]",
    "价格",
    "_a_",
    "<r>&</r>",
    "{{7*7}}",
    "A!B1",
]


def awkward_model():
    """A formula and data in which every name and level is one of AWKWARD."""
    random = np.random.default_rng(3)
    response, factor, *numbers = AWKWARD[::-1]
    data = {name: random.normal(size=120) for name in numbers}
    data[factor] = AWKWARD * 10
    data[response] = sum(data[name] for name in numbers) + np.arange(120) % 12 + random.normal(size=120)
    return f"{quote(response)} ~ {' + '.join(map(quote, [factor, *numbers]))}", data


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces, self._hidden = [], [], False
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._hidden = tag in ("script", "style")
        self.pieces.append("" if tag in ("strong", "span", "var", "b") else " ")

    def handle_endtag(self, tag):
        self._hidden = False

    def handle_data(self, data):
        if not self._hidden:
            self.pieces.append(data)

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)

    def plot_text(self):
        images = (base64.b64decode(attrs["src"].split(",")[1]) for tag, attrs in self.tags if tag == "img")
        texts = (node for image in images for node in ElementTree.fromstring(image).iterfind(".//{*}text"))
        return " ".join("".join(node.itertext()) for node in texts)


def sheets(path):
    """Each sheet's rows of values. Only the calculator has formulas, and they hold no text of the data."""
    book = openpyxl.load_workbook(path)
    formulas = [cell for sheet in book for row in sheet for cell in row if cell.data_type == "f"]
    assert {cell.parent.title for cell in formulas} <= {"Calculator", "Workings"}
    assert not [cell for cell in formulas if cell.value in AWKWARD]
    quoted = {text for cell in formulas for text in re.findall(r'"([^"]*)"', cell.value)}
    assert quoted <= {"", "True", "False", "Outside the range"}
    return {sheet.title: list(sheet.values) for sheet in book}


def sheet_text(path):
    return "\n".join(
        str(cell) for rows in sheets(path).values() for row in rows for cell in row if cell is not None
    )


def figures_in(text):
    return [float(found.replace(",", "")) for found in re.findall(r"\d[\d,]*(?:\.\d+)?(?:e-?\d+)?", text)]
