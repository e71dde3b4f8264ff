"""The manual's links lead somewhere."""

import re

from rig import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("conf-examples/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    return [link for link in re.findall(r"\]\(([^) ]+)\)", prose) if "://" not in link]


def test_every_link_has_a_target():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_both_readmes_list_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    for readme in ("README.md", "README.zh-CN.md"):
        assert pages - set(links(ROOT / readme)) == set()
