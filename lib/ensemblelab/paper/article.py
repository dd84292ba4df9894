"""An executed notebook as one HTML page, without its code. Images are embedded, and formulas become MathML."""

from collections.abc import Iterator
from html import escape
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode

PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<base href="../notebooks/">
<title>{title}</title>
<style>
body {{ max-width: 47rem; margin: 2rem auto; padding: 0 1rem; font: 1.05rem/1.55 Georgia, serif; color: #222 }}
h1, h2, table {{ font-family: system-ui, sans-serif; line-height: 1.25 }}
img {{ max-width: 100%; margin-top: 1.5rem }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; font-size: 0.85rem }}
th, td {{ padding: 0.35rem 0.6rem; border-bottom: 1px solid #ddd; text-align: left }}
blockquote {{ margin-left: 0; padding-left: 1rem; border-left: 3px solid #ddd }}
div.math {{ overflow-x: auto; padding: 0.3rem 0 }}
</style>
{body}
</html>
"""


def mathml(formula: str, options: dict[str, Any]) -> str:
    return str(convert(formula, display="block" if options["display_mode"] else "inline"))


def blocks(notebook: NotebookNode) -> Iterator[str]:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table").use(dollarmath_plugin, renderer=mathml)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            yield markdown.render(cell.source)
        for output in cell.get("outputs", ()):
            shown = output.get("data", {})
            if "image/png" in shown:
                alt = output.metadata.get("image/png", {}).get("alt", "")
                yield f'<img alt="{escape(alt)}" src="data:image/png;base64,{shown["image/png"].strip()}">'
            elif "text/markdown" in shown:
                yield markdown.render(shown["text/markdown"])


def as_page(notebook: NotebookNode) -> str:
    title = notebook.cells[0].source.partition("\n")[0].lstrip("# ")
    return PAGE.format(title=escape(title), body="\n".join(blocks(notebook)))
