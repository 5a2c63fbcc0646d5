"""The base of every result that prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fitline.document.model import Part


class Printable:
    """A result that shows its `_parts` as text in a terminal and as HTML in a notebook."""

    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        from fitline.document.text import as_text

        return as_text(self._parts())

    def _repr_html_(self) -> str:
        from fitline.document.html import as_html

        return as_html(self._parts())
