"""Elements written as Markdown, HTML and LaTeX. tabulate lays out the tables."""

import html
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from mvformula.display import escaping
from mvformula.display.blocks import Heading
from mvformula.display.elements import Code, Element, ExportTable


class Markup(ABC):
    """One output format. The subclasses say how each element is written."""

    def render(self, elements: Iterable[Element], level: int = 3) -> str:
        """A fragment of a document, whose headings are at this level."""
        return "\n\n".join(self._written(element, level) for element in elements)

    def _written(self, element: Element, level: int) -> str:
        if isinstance(element, Heading):
            return self.heading(element.text, level)
        if isinstance(element, ExportTable):
            return self.table(element)
        body = self.code(element) if isinstance(element, Code) else self.paragraph(element.lines)
        return self.title(element.title) + body

    @abstractmethod
    def heading(self, text: str, level: int) -> str: ...

    @abstractmethod
    def title(self, text: str) -> str:
        """The line above an element, or nothing."""

    @abstractmethod
    def paragraph(self, lines: list[str]) -> str: ...

    @abstractmethod
    def code(self, code: Code) -> str: ...

    @abstractmethod
    def table(self, table: ExportTable) -> str: ...


class Markdown(Markup):
    """CommonMark with pipe tables."""

    def heading(self, text: str, level: int) -> str:
        return f"{'#' * level} {escaping.markdown(text)}"

    def title(self, text: str) -> str:
        return f"**{escaping.markdown(text)}**\n\n" if text else ""

    def paragraph(self, lines: list[str]) -> str:
        return "  \n".join(map(escaping.markdown_line, lines))

    def code(self, code: Code) -> str:
        text = "\n".join(code.lines)
        fence = escaping.backticks(text, least=3)
        return f"{fence}{code.language}\n{text}\n{fence}"

    def table(self, table: ExportTable) -> str:
        body = tabulated(table, "pipe", escaping.markdown)
        notes = [self.paragraph(table.notes)] if table.notes else []
        return self.title(table.caption) + "\n\n".join([body, *notes])


class Html(Markup):
    """HTML with no styles but alignment, so that it takes on those of its page."""

    def render(self, elements: Iterable[Element], level: int = 3) -> str:
        # The last two classes stop a notebook from reading $...$ in a name as mathematics.
        classes = "mvformula tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}">\n{super().render(elements, level)}\n</div>'

    def heading(self, text: str, level: int) -> str:
        return f"<h{level}>{html.escape(text)}</h{level}>"

    def title(self, text: str) -> str:
        return f'<p class="title"><strong>{html.escape(text)}</strong></p>\n' if text else ""

    def paragraph(self, lines: list[str]) -> str:
        return "<p>" + "<br>\n".join(map(html.escape, lines)) + "</p>"

    def code(self, code: Code) -> str:
        text = html.escape("\n".join(code.lines))
        return f"<pre><code>{text}</code></pre>"

    def table(self, table: ExportTable) -> str:
        notes = [f'\n<p class="note"><small>{html.escape(x)}</small></p>' for x in table.notes]
        return self.title(table.caption) + self.framed(table) + "".join(notes)

    def framed(self, table: ExportTable) -> str:
        """The cells, which scroll if they are wider than the page."""
        return f'<div style="overflow-x: auto;">{self.cells(table)}</div>'

    def cells(self, table: ExportTable) -> str:
        text = tabulated(table, "unsafehtml", html.escape)
        # Notebooks align cells right unless told otherwise.
        for tag in ("td", "th"):
            text = text.replace(f"<{tag}>", f'<{tag} style="text-align: left;">')
        # tabulate pads the cells on either side, as for a console.
        return "</".join(part.rstrip(" ") for part in re.sub("> +", ">", text).split("</"))


class Latex(Markup):
    """LaTeX that needs no package. A table too wide for a page is split, as R splits it."""

    def heading(self, text: str, level: int) -> str:
        return self.section(escaping.latex(text), level)

    def section(self, latex: str, level: int) -> str:
        return f"\\{'sub' * min(max(0, level - 2), 2)}section*{{{latex}}}"

    def title(self, text: str) -> str:
        bold = f"\\noindent\\textbf{{{escaping.latex(text)}}}\\par\\nopagebreak\\smallskip\n"
        return bold if text else ""

    def paragraph(self, lines: list[str]) -> str:
        return "\\noindent " + "\\\\\n".join(map(escaping.latex, lines)) + "\\par\\medskip"

    def code(self, code: Code) -> str:
        # Not verbatim, which a name could close.
        indented = [
            "\\mbox{}" + "~" * (len(line) - len(line.lstrip())) + escaping.latex(line.strip())
            for line in code.lines
        ]
        body = "\\\\\n".join(indented)
        return f"{{\\noindent\\raggedright\\ttfamily\\small {body}\\par}}\\medskip"

    def table(self, table: ExportTable) -> str:
        body = "\\par\\medskip\n".join(map(self.tabular, self.parts(table)))
        notes = "".join(
            f"\\par\\nopagebreak\\smallskip\n\\noindent{{\\footnotesize {escaping.latex(note)}}}"
            for note in table.notes
        )
        return f"{self.title(table.caption)}{body}{notes}\\par\\medskip"

    def parts(self, table: ExportTable) -> list[ExportTable]:
        return table.split()

    def tabular(self, table: ExportTable) -> str:
        return f"\\noindent{{\\small\n{tabulated(table, 'latex_raw', escaping.latex)}}}"


def tabulated(table: ExportTable, style: str, escape: Callable[[str], str]) -> str:
    """The table in one of tabulate's styles. Its numbers are text already."""
    from tabulate import tabulate

    # An empty row keeps the columns of a table that has no rows.
    rows = [list(map(escape, row)) for row in table.rows()] or [[""] * len(table.header)]
    header = [escape(name) or " " for name in table.header]
    align = ["left" if left else "right" for left in table.left]
    return str(tabulate(rows, header, style, disable_numparse=True, colalign=align))
