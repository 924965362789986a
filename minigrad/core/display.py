"""How results look in a notebook. All text is escaped here, since names and shaders may be the user's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any


class Code(str):
    """Source code: a string, which a notebook shows with its line breaks."""

    _sections: Sequence[tuple[str, str]] = ()

    @classmethod
    def from_sections(cls, sections: Sequence[tuple[str, str]]) -> Code:
        """Join pieces of code that each have a title. Only a notebook shows the titles."""
        code = cls("\n".join(text for _, text in sections))
        code._sections = sections
        return code

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # What is saved is a plain string.

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        if len(self._sections) <= 1:
            return _preformatted(self)
        return "\n".join(
            f"<details><summary><code>{escape(title)}</code></summary>{_preformatted(text)}</details>"
            for title, text in self._sections
        )


def html_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]], number_columns: int) -> str:
    """A table whose first `number_columns` columns are aligned to the right."""

    def line(tag: str, texts: Sequence[str]) -> str:
        cells = []
        for column, text in enumerate(texts):
            side = "right" if column < number_columns else "left"
            cells.append(f'<{tag} style="text-align: {side}"><code>{escape(text)}</code></{tag}>')
        return f"<tr>{''.join(cells)}</tr>"

    head = line("th", headings)
    body = "\n".join(line("td", row) for row in rows)
    return f"<table><caption>{escape(caption)}</caption>\n<thead>{head}</thead>\n<tbody>{body}</tbody></table>"


def _preformatted(text: str) -> str:
    return f"<pre><code>{escape(text)}</code></pre>"
