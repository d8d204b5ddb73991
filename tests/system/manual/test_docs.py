# SPDX-License-Identifier: BSD-2-Clause
"""The docs' links, commands, messages and names of code, against what exists."""

import re
from pathlib import Path

import pytest
from manual_kit import DOCS, FLAG, PAGES, PROGRAMS, blocks, displays, help_of, prose

from lab import ROOT, Nginx, program

INVOCATION = rf"(?:^|\| |\$ |sudo |timeout \d+ )({'|'.join(PROGRAMS)}) ([^|#;&>\n]*)"


def anchors(doc):
    headings = re.findall(r"^#+ (.*)", prose(doc), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(doc):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(doc)):
        yield ((doc.parent / path).resolve() if path else doc), anchor


def test_links_lead_somewhere():
    broken = [
        f"{doc.name}: {target}#{anchor}"
        for doc in DOCS
        for target, anchor in links(doc)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def faults(text, strict):
    """Unless strict, what follows a program's name may be a sentence and no command."""
    for name, rest in re.findall(INVOCATION, text, re.M):
        described = help_of(name)
        command = next((word for word in rest.split() if word in described.commands), "")
        if not command and re.match(r"\w", rest):
            if strict:
                yield f"{name} {rest}"
            continue
        taken = described.commands.get(command, set(described.values))
        if any(described.long.get(flag) not in taken for flag in re.findall(FLAG, rest)):
            yield f"{name} {rest}"


def test_commands_and_their_options_exist():
    scripts = [text for doc in DOCS for text in blocks(doc, "sh", "console")]
    spans = [span for doc in DOCS for span in re.findall(r"`([^`]+)`", prose(doc))]
    spans += [text for page in PAGES for text in displays(page)]
    assert list(faults("sudo lbd reload --json\nlbd stauts\nlbd status --json", True)) == [
        "lbd reload --json",
        "lbd stauts",
    ]
    assert [*faults("\n".join(scripts), True), *faults("\n".join(spans), False)] == []


@pytest.mark.parametrize("section", ["Any program", *sorted(set(PROGRAMS) - {"halobench"})])
def test_the_messages_to_troubleshoot_are_the_programs_own(section):
    page = (ROOT / "docs/troubleshooting.md").read_text()
    text = page.split(f"\n## {section}\n")[1].split("\n## ")[0]
    binary = Path(program(section if section in PROGRAMS else "lbd")).read_bytes()
    cells = re.findall(r"^\| (`.*?`) \|", text, re.M)
    messages = re.findall(r"`([^`]+)`", " ".join(cells))
    parts = [part.strip() for message in messages for part in message.split("…")]
    assert parts and [part for part in parts if part.encode() not in binary] == []


def test_the_architecture_names_code_that_exists():
    trees = ("common", "daemons", "tools", "libvnf", "kernel")
    files = [file for tree in trees for file in ROOT.glob(f"{tree}/**/*.[ch]")]
    code = "".join(file.read_text() for file in files)
    spans = re.findall(r"`([^`]+)`", prose(ROOT / "docs/architecture.md"))
    functions = [span[:-1] for span in spans if span.endswith("()")]
    paths = [span for span in spans if re.search(r"\.[ch]$", span)]
    assert (
        functions and [name for name in functions if not re.search(rf"\b{name[:-1]}\(", code)] == []
    )
    assert paths and [path for path in paths if not any(f.match(path) for f in files)] == []


@pytest.mark.parametrize(
    ("guide", "seen"), [("from-keepalived", "10.1.0.2"), ("from-haproxy", "10.2.0.1")]
)
def test_a_guides_balancer_serves(site, guide, seen):
    for backend in site.backends:
        Nginx(backend)
    config = site.router.write("lb.conf", blocks(ROOT / f"docs/{guide}.md", "ini")[0])
    site.router.daemon(program("lbd"), "-c", config)
    assert site.client.run("curl", "-sS", "http://10.9.9.9/peer").stdout.strip() == seen
