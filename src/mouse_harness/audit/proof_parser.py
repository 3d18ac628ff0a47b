"""Extracts the `proof:` commands from the text of an audit entry. Prose is never treated as a command."""

import re
import shlex
import shutil
import textwrap

LABEL = r"(?:^|[\s(;,])[*_]*proof[*_]*:[*_]*\s*"
PROOF = re.compile(
    rf"{LABEL}(?:(?P<fence>`++)(?:(?P<language>(?<=```)\w*)\n)?(?P<code>(?s:.+?))(?P=fence)(?!`)|(?P<plain>.+))",
    re.IGNORECASE,
)
UNFINISHED_PROOF = re.compile(rf"{LABEL}(?:`++[^`]*)?\Z", re.IGNORECASE)
TEST_ID_OR_FILE = re.compile(r"\S+::\S+|test_\w+|\w[\w/-]*\.(?!sh$)[a-z]+(?::[\d-]+)?")
PROGRAM_WITH_OPTION = re.compile(r"(\S+) --?\w")


def continues_proof(previous_text: str, line: str) -> bool:
    """Return whether `line` starts a proof or continues one that `previous_text` leaves open."""
    return bool(PROOF.match(line) or UNFINISHED_PROOF.search(previous_text))


def extract_proof(text: str) -> tuple[str, str | None]:
    """Return `text` without its proofs, and the proofs as one shell command, or None if there are none."""
    commands = []

    def replace_proof(match: re.Match[str]) -> str:
        command = _parse_code(match["code"], match["language"]) if match["fence"] else _parse_plain_text(match["plain"])
        if not command or TEST_ID_OR_FILE.fullmatch(command):
            return f" {match['code'] or match['plain']}"
        commands.append(command)
        return ""

    remaining_text = PROOF.sub(replace_proof, text)
    if len(commands) > 1:
        return remaining_text, " && ".join(f"({command}\n)" for command in commands)
    return remaining_text, commands[0] if commands else None


def _parse_code(code: str, language: str | None) -> str:
    if language is None:
        first_line, newline, other_lines = code.partition("\n")
        script = (first_line + newline + textwrap.dedent(other_lines)).strip()
    else:
        script = textwrap.dedent(code).strip()
    if language in ("python", "py"):
        return f"python3 -c {shlex.quote(script)}"
    if script.startswith("$ "):  # a terminal transcript, in which the other lines are output
        return "\n".join(re.findall(r"^\$ (.*)", script, re.MULTILINE))
    return script


def _parse_plain_text(text: str) -> str | None:
    """Accept text outside backticks as a command only if it starts with an installed program and an option."""
    match = PROGRAM_WITH_OPTION.match(text)
    return text.strip() if match and shutil.which(match[1]) else None
