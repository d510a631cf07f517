"""MkDocs hooks: the README as the home page, and formulas as MathML, which needs no script."""

from __future__ import annotations

import html
import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).resolve().parent.parent
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files: Files, config: Any) -> Files:
    home = (_ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    licence = (_ROOT / "LICENSE").read_text(encoding="utf-8")
    files.append(
        File.generated(config, "index.md", content=home.replace("(LICENSE)", "(LICENSE.txt)"))
    )
    files.append(File.generated(config, "LICENSE.txt", content=licence))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("../README.md", "index.md")


def on_page_content(content: str, **_: Any) -> str:
    def rendered(formula: re.Match[str]) -> str:
        tag, display = formula[1], "block" if formula[1] == "div" else "inline"
        return (
            f'<{tag} class="formula">{convert(html.unescape(formula[2]), display=display)}</{tag}>'
        )

    return _FORMULA.sub(rendered, content)
