"""Prompt templates: Markdown files in this directory with `$name` placeholders."""

from pathlib import Path
from string import Template


def render_prompt(name: str, /, **values: object) -> str:
    text = Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()
