# SPDX-License-Identifier: BSD-2-Clause
"""Reads an HTML report, and insists that it is inert and self-contained."""

from html.parser import HTMLParser

TAGS = "html meta title style h1 h2 p pre div span table tr th td b small ul li dl dt dd"
ATTRIBUTES = "lang charset http-equiv name content class style"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text = ""
        self.elements = []
        source = path.read_text()
        assert "url(" not in source
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        assert tag in TAGS.split()
        assert {name for name, _ in attrs} <= set(ATTRIBUTES.split())
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def styles(self, tag, class_=None):
        return [
            attrs["style"]
            for name, attrs in self.elements
            if name == tag and "style" in attrs and class_ in (None, attrs.get("class"))
        ]
