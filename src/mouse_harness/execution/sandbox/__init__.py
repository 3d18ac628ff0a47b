"""Confines a run's commands with bubblewrap.

A keeper process holds one set of namespaces for the whole run, so that a server started by one command can be
reached and stopped by the next. Each command enters them with `nsenter`, and a second bubblewrap then takes away
the privileges that entering gave it.
"""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mouse_harness.config.policy import Sandbox
from mouse_harness.errors import MouseError, UsageError
from mouse_harness.execution.git import ask_git
from mouse_harness.execution.process import Processes
from mouse_harness.execution.sandbox.mounts import mounts, private_caches, writable_paths

START_SEC = 30
NAMESPACES = ("user", "mnt", "pid", "ipc")
PACKAGES = {"bwrap": "bubblewrap", "nsenter": "util-linux", "bash": "bash"}
# The namespaces die with Mouse, unless it says goodbye first; they then last until their last process ends.
KEEPER = "echo ready; exec > /dev/null 2>&1; read -r && while kill -0 -1; do sleep 1; done"
LAUNCH = 'read -r _ < <(exec "${@:2}" < "$1" 3>&2)'


async def sandboxed(processes: Processes, root: Path, settings: Sandbox) -> contextlib.ExitStack:
    """Confine `processes.run` from now on, or raise. Leaving the context removes the private temporary folder."""
    writable = [root, *writable_paths(root, settings)]
    bwrap, nsenter, bash = (_program(name, writable) for name in PACKAGES)
    with contextlib.ExitStack() as stack:
        private = _private_folder(processes.tag, stack)
        answer = await ask_git("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", cwd=root)
        repository = [(root / line).resolve() for line in answer.split("\n")] if answer else []
        if root / ".git" in repository and not os.path.lexists(redirection := root / ".git/commondir"):
            stack.callback(_remove, redirection)  # it would make git read another folder's configuration
        isolation = ["--unshare-ipc", "--unshare-pid", *([] if settings.network else ["--unshare-net"])]
        layout = mounts(writable, private, repository, processes.env, programs=[bwrap, nsenter, bash])
        keeper = await _start_keeper(processes, str(bash), [str(bwrap), *isolation, *layout], stack)
        enter = [str(nsenter), "--preserve-credentials", *_hold_namespaces(keeper, settings.network, stack)]
        drop = [str(bwrap), "--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid()), "--cap-drop", "ALL"]

        def confine(argv: Sequence[str], cwd: Path) -> Sequence[str]:
            # `env` makes a missing program exit with 127, as it does outside.
            return [*enter, *drop, "--dev-bind", "/", "/", "--chdir", str(cwd), "--", "env", *argv]

        processes.confine = confine
        processes.env |= {"TMPDIR": str(private / "t"), **private_caches(private / "t", writable, processes.env)}
        if (trial := await processes.run(["true"], cwd=root, timeout=START_SEC, keep_children=True)).code != 0:
            raise _cannot_work(trial.output)
        return stack.pop_all()


async def sandbox_status() -> str:
    """One line for `mouse doctor`, from a real trial."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            processes = Processes({"PATH": os.environ.get("PATH", os.defpath)})
            with await sandboxed(processes, Path(folder).resolve(), Sandbox(enabled=True, network=False)):
                done = await processes.run([str(_program("bwrap", [])), "--version"], cwd=Path("/"), timeout=START_SEC)
    except MouseError as error:
        return f"unavailable. {error}"
    return f"available ({done.output.strip()})"


def _program(name: str, writable: list[Path]) -> Path:
    if sys.platform != "linux":
        raise UsageError("The sandbox needs bubblewrap, which runs only on Linux. Run Mouse in a Linux container.")
    found = [Path(path).resolve() for folder in os.get_exec_path() if (path := shutil.which(name, path=folder))]
    for program in found:
        if not any(program.is_relative_to(folder) for folder in writable):
            return program
    package = PACKAGES[name]
    fault = f"the agent could replace {found[0]}" if found else f"{name} is not on PATH"
    raise UsageError(
        f"The sandbox needs {package}, and {fault}. Install it with `sudo apt install {package}`, "
        f"`sudo dnf install {package}` or `conda install -c conda-forge {package}`."
    )


def _private_folder(tag: str, stack: contextlib.ExitStack) -> Path:
    prefix = f"mouse-{tag[-8:].lower()}-"  # short, because a socket's path has to be
    for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):  # by this run, when it was killed
        shutil.rmtree(left, ignore_errors=True)
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True))).resolve()


async def _start_keeper(processes: Processes, bash: str, bwrap: list[str], stack: contextlib.ExitStack) -> int:
    heard, said = os.pipe()
    stack.callback(os.close, heard)
    stack.callback(os.close, said)
    stack.callback(os.write, said, b"\n")
    # As root of its user namespace, bubblewrap makes no second one, which `nsenter` could not use.
    options = ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--as-pid-1", "--info-fd", "3"]
    keeper = [bwrap[0], *options, *bwrap[1:], "--chdir", "/", "--", bash, "-c", KEEPER]
    launch = [bash, "-c", LAUNCH, "bash", f"/proc/{os.getpid()}/fd/{heard}", *keeper]
    done = await processes.run(launch, cwd=Path("/"), timeout=START_SEC, keep_children=True)
    if done.code != 0 or not (pid := re.search(r'"child-pid": (\d+)', done.output)):
        raise _cannot_work(re.sub(r"\{[^}]*\}?", "", done.output))
    return int(pid[1])


def _hold_namespaces(keeper: int, network: bool, stack: contextlib.ExitStack) -> list[str]:
    """Options for `nsenter`. They name open files, since a dead keeper's process id could become anyone's."""
    options = []
    for name in NAMESPACES if network else (*NAMESPACES, "net"):
        descriptor = os.open(f"/proc/{keeper}/ns/{name}", os.O_RDONLY)
        stack.callback(os.close, descriptor)
        options.append(f"--{'mount' if name == 'mnt' else name}=/proc/{os.getpid()}/fd/{descriptor}")
    return options


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()


def _cannot_work(output: str) -> UsageError:
    return UsageError(
        f"bubblewrap is installed but cannot work here: {' '.join(output.split()) or 'it gave no reason'}. "
        "It needs nested user namespaces, which containers and AppArmor may forbid. See docs/security.md."
    )
