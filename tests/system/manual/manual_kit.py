# SPDX-License-Identifier: BSD-2-Clause
"""What the programs, their man pages and the docs say, in a form that tests can compare."""

import functools
import html
import re

from lab import ROOT, program, run

FOLDERS = {
    main.parent.name: main.parent
    for tree in ("daemons", "tools")
    for main in sorted(ROOT.glob(f"{tree}/*/main.c"))
}
PROGRAMS = sorted(FOLDERS)
PAGES = {page.name: page for folder in FOLDERS.values() for page in folder.glob("*.[158]")}
DOCS = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
FLAG = r"(?<![\w-])--?[a-z][a-z0-9-]*"


class Help:
    """`values` and `meanings` by long option, `long` by any spelling, and `commands` with their
    long options."""

    def __init__(self, name, *command):
        self.text = run(program(name), *command, "--help").stdout
        above, options = self.text.split("\nOptions:\n")
        row = r"^  (?:(-\w),|   ) (--[\w-]+)(?:=(\S+))?(.*(?:\n {8}.*)*)"
        rows = re.findall(row, options, re.M)
        self.values = {long: value for _, long, value, _ in rows}
        self.meanings = {long: meaning for _, long, _, meaning in rows}
        self.long = {flag: long for letter, long, *_ in rows for flag in (letter, long) if flag}
        self.commands = {
            word: set(Help(name, word).values)
            for word in re.findall(r"^  (?:\(none\)|([a-z]+)) ", above, re.M)
        }


help_of = functools.cache(Help)


def _plain(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).strip()


@functools.cache
def _markup(page):
    return run("mandoc", "-T", "html", PAGES[page]).stdout


def entries(page):
    """A man page's tagged paragraphs, as (heading, tag, text)."""
    found = []
    for part in re.split(r"(?=<h[12] )", _markup(page))[1:]:
        heading = " ".join(_plain(re.split(r"</h[12]>", part)[0]).split())
        for tag, text in re.findall(r"<dt.*?>(.*?)</dt>\s*<dd>(.*?)</dd>", part, re.S):
            found.append((heading, " ".join(_plain(tag).split()), _plain(text)))
    return found


def displays(page):
    """A man page's examples."""
    return [_plain(text) + "\n" for text in re.findall(r"<pre.*?>(.*?)</pre>", _markup(page), re.S)]


def blocks(doc, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", doc.read_text(), re.M | re.S)
    return [text for language, text in found if language in languages]


def prose(doc):
    return re.sub(r"^```.*?^```", "", doc.read_text(), flags=re.M | re.S)
