"""The docs' links lead somewhere, and no command goes unmentioned."""

import re
from pathlib import Path

import pytest
import typer

from exfilwatch.appliance.cli.main import app

TOP = Path(__file__).parents[1]
MANUAL = sorted((TOP / "docs").glob("*.md"))
PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *MANUAL]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        return False
    return not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_every_command_is_in_the_table_of_commands():
    table = prose(TOP / "docs" / "service.md").partition("## From a shell")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)", table))
    assert set(typer.main.get_command(app).commands) - listed == {"run"}  # which the whole page is about
