"""Keeping users' text as text, wherever it is shown."""

from __future__ import annotations

import re

# Control characters, and the marks that reorder or break a line of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word has no meaning in Markdown, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def for_terminal(text: str) -> str:
    r"""One line, with control characters spelled out.

    >>> print(for_terminal("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def for_markdown(text: str) -> str:
    r"""One line that Markdown shows as it is, in a table cell or out of one.

    >>> print(for_markdown("few_shot | <b>*1*"))
    few_shot \| &lt;b&gt;\*1\*
    """
    escaped = _MARKDOWN.sub(lambda match: "\\" + match[0], for_terminal(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
