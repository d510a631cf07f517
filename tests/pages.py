"""Reading a report as a person or a browser would."""

from html.parser import HTMLParser
from pathlib import Path

# Markup, mathtext, a shell's syntax, a glob, a flag, and scripts that matplotlib's font lacks.
HOSTILE = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "$\\frac{a$ & b",
    "_it's `id` $(id) *",
    "-模型 🙂 url(#p1-0) 0.123456",
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts, self._open = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        assert self._open == []

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag not in ("meta", "link", "br"):
            self._open.append((tag, dict(attributes).get("id")))

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, text):
        self.texts.append(({word for element in self._open for word in element}, text))

    def within(self, *places):
        """The texts inside all of these tags or ids."""
        return [text for around, text in self.texts if around >= set(places) and text.strip()]

    def says(self, *places):
        return "".join(self.within(*places))
