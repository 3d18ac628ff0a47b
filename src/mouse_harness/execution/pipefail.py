"""Rewrites a bash command so that a pipe hides no failure."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ast_grep_py import SgNode

SIGPIPE_STATUS = 141
# Each writer of a pipeline runs in a subshell, so `exit` ends only that writer.
WRITER_PREFIX = "{ "
WRITER_SUFFIX = f' || {{ status=$?; [ "$status" = {SIGPIPE_STATUS} ] || exit "$status"; }}; }} '
IGNORED_WRITER_SUFFIX = " || true; } "


def enable_pipefail(command: str) -> str:
    """Return `command` with `pipefail` set. A writer that SIGPIPE ends, as in `yes | head`, counts as a success."""
    if "|" not in command.replace("||", ""):
        return command
    from ast_grep_py import SgRoot

    command = command.encode(errors="replace").decode()
    root = SgRoot(command, "bash").root()
    insertions = []
    for pipeline in [] if root.find(kind="ERROR") else root.find_all(kind="pipeline"):
        for operator in pipeline.children():
            writer = operator.prev()
            if operator.kind() not in ("|", "|&") or writer is None or writer.find(kind="heredoc_redirect"):
                continue
            insertions.append((_find_writer_start(writer), WRITER_PREFIX))
            suffix = IGNORED_WRITER_SUFFIX if _is_inverted(pipeline) else WRITER_SUFFIX
            insertions.append((operator.range().start.index, suffix))
    for offset, text in sorted(insertions, reverse=True):
        command = command[:offset] + text + command[offset:]
    return f"set -o pipefail; {command}"


def _is_inverted(pipeline: "SgNode") -> bool:
    """Return whether a failure of `pipeline` may count as success: it is negated, or it is a condition."""
    node = pipeline.children()[0]
    while node.kind() in ("list", "pipeline", "redirected_statement"):
        node = node.children()[0 if node.kind() != "list" else -1]
    if node.kind() == "negated_command" or any(parent.kind() == "negated_command" for parent in pipeline.ancestors()):
        return True
    condition = pipeline
    while (parent := condition.parent()) and parent.kind() in ("list", "pipeline", "redirected_statement"):
        condition = parent
    keyword = condition.prev()
    return keyword is not None and keyword.kind() in ("if", "elif", "while", "until")


def _find_writer_start(node: "SgNode") -> int:
    """Return the offset of the last command in `node`.

    The grammar attaches a redirection to a whole list, so the left operand of `a && b 2>&1 | c` includes `a`.
    """
    while node.kind() in ("list", "pipeline", "negated_command", "redirected_statement"):
        children = node.children()
        node = children[0] if node.kind() == "redirected_statement" else children[-1]
    return node.range().start.index
