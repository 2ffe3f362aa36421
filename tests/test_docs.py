import re
from pathlib import Path

import pytest

from kgaa.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("weights/*/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        titles = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
        ]


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    commands = [
        each
        for command in main.commands.values()
        for each in getattr(command, "commands", {0: command}).values()
    ]
    options = {
        name for command in commands for option in command.params for name in option.opts if name[0] == "-"
    }
    assert {name for name in options if name not in manual} == set()
