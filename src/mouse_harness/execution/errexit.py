"""Rewrites a bash command so that it stops at the first failure, in every version of bash."""


def enable_errexit(command: str) -> str:
    """Return `command` with `errexit` set.

    Before bash 4.1, which includes the bash of macOS, a false `[[ ]]` or `(( ))` does not trigger `errexit`. Each
    is therefore followed by `|| false`, which does.
    """
    if "[[" in command or "((" in command:
        command = _append_false_to_conditionals(command.encode(errors="replace").decode())
    return f"set -e; {command}"


def _append_false_to_conditionals(command: str) -> str:
    from ast_grep_py import SgRoot

    root = SgRoot(command, "bash").root()
    if root.find(kind="ERROR"):
        return command
    insertions = []
    for node in root.find_all(any=[{"kind": "test_command"}, {"kind": "compound_statement"}]):
        if node.text().startswith(("[[", "((")):
            insertions += [(node.range().start.index, "{ "), (node.range().end.index, " || false; }")]
    for offset, text in sorted(insertions, reverse=True):
        command = command[:offset] + text + command[offset:]
    return command
