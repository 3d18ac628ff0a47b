import re

import click
import msgspec
import pytest
from markdown_it import MarkdownIt

from mouse_harness.cli import SUBCOMMANDS, main
from mouse_harness.config.options import VARIABLE_BY_OPTION
from mouse_harness.config.policy import Policy

from support.project import REPOSITORY_ROOT

MANUAL_PAGES = sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(REPOSITORY_ROOT.glob("*.md")), *MANUAL_PAGES]
REFERENCE_DIRECTORY = REPOSITORY_ROOT / "docs/reference"


def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def list_local_links(page):
    links = []
    for block in parse_page(page):
        links += [token.attrGet("href") or token.attrGet("src") for token in block.children or []]
    return [link for link in links if link and not link.startswith(("http:", "https:", "mailto:"))]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    tokens = parse_page(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def list_flags(command_name):
    command = main.get_command(click.Context(main), command_name)
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    return {max(option.opts, key=len) for option in options if not option.hidden}


def list_policy_keys(section, prefix=""):
    """Return the dotted key of each setting in `section`."""
    keys = []
    for field in msgspec.structs.fields(section):
        key = prefix + field.encode_name
        value = getattr(section, field.name)
        keys += list_policy_keys(value, f"{key}.") if isinstance(value, msgspec.Struct) else [key]
    return keys


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_local_links_resolve_to_existing_files_and_headings(page):
    for link in list_local_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            assert anchor in list_anchors(target), link


def test_readme_links_to_every_manual_page():
    linked_pages = {REPOSITORY_ROOT / link for link in list_local_links(REPOSITORY_ROOT / "README.md")}
    assert set(MANUAL_PAGES) - linked_pages == set()


@pytest.mark.parametrize("command_name", SUBCOMMANDS)
def test_manual_documents_every_flag_on_a_page_that_names_its_command(command_name):
    texts = [page.read_text() for page in MANUAL_PAGES]
    command_text = "\n".join(text for text in texts if f"mouse {command_name}" in text or f"`{command_name}`" in text)
    assert command_text
    assert list_flags(command_name) - set(re.findall(r"--[\w-]+", command_text)) == set()


def test_command_reference_documents_every_option_variable():
    text = (REFERENCE_DIRECTORY / "commands.md").read_text()
    assert [variable for variable in VARIABLE_BY_OPTION.values() if f"`{variable}`" not in text] == []


def test_policy_reference_documents_every_key():
    text = (REFERENCE_DIRECTORY / "policy.md").read_text()
    assert [key for key in list_policy_keys(Policy()) if f"`{key}`" not in text] == []
