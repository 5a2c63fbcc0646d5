"""The base of every result that prints."""

from collections.abc import Sequence

from fitline.document.html import as_html
from fitline.document.model import Part
from fitline.document.text import as_text


class Printable:
    """A result that shows its `_parts` as text in a terminal and as HTML in a notebook."""

    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())
