"""Packs this installation of Mouse with its Python, git and C libraries, so that a container needs none of them.

Each executable starts through the bundled dynamic loader. That works on any Linux with the same CPU architecture, with
an older glibc or with musl, without root, and without downloads.
"""

import asyncio
import gzip
import io
import os
import re
import shutil
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from mouse_harness.engines.opencode.binary import INSTALL_COMMAND, find_opencode
from mouse_harness.errors import MouseError, UsageError
from mouse_harness.execution.process import capture_output

FileMap = dict[str, Path]  # the source file for each path in the bundle

STDLIB_DIRECTORY = f"{sys.platlibdir}/python{sys.version_info.major}.{sys.version_info.minor}"
EXCLUDED_STDLIB_ENTRIES = frozenset(
    {"test", "idlelib", "tkinter", "turtledemo", "lib2to3", "ensurepip", "site-packages", "dist-packages"}
)
# glibc loads these with dlopen, so ldd does not list them.
DLOPEN_LIBRARIES = ("libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2", "libgcc_s.so.1")
CA_BUNDLE_PATHS = ("/etc/ssl/cert.pem", "/etc/pki/tls/cert.pem", "/etc/ssl/certs/ca-certificates.crt")
ELF_MAGIC = b"\x7fELF"
LAUNCHER_TEMPLATE = """#!/bin/sh
root=${{0%/bin/*}}
{preamble}
exec "$root/lib/ld.so" --library-path "$root/lib" "$root/programs/{name}" {flags} "$@"
"""
LAUNCHER_PREAMBLES = {
    "git": 'export GIT_EXEC_PATH="$root/bin"',
    # Without ripgrep on PATH, OpenCode downloads it. It also re-executes itself, which requires the container's loader.
    "opencode": 'PATH="$PATH:$root/bin/search"\n'
    '"$root/programs/opencode" --version >/dev/null 2>&1 && exec "$root/programs/opencode" "$@"',
}
LAUNCHER_FLAGS = {"python": "-X utf8", "git": "-c 'safe.directory=*'"}


def write_bundle(bundle_path: Path, *, include_opencode: bool = False) -> None:
    if sys.platform != "linux":
        raise UsageError(
            f"A bundle must be built on Linux, not {sys.platform}. Run `python -m mouse_harness.harbor pack FILE` "
            "on Linux or in a container, and pass --ak bundle=FILE."
        )
    executables = _find_executables(include_opencode)
    files = {f"programs/{name}": path for name, path in executables.items()}
    files |= _collect_standard_library()
    files |= _collect_packages()
    extension_modules = [path for path in files.values() if path.suffix == ".so"]
    files |= _collect_shared_libraries([*executables.values(), *extension_modules])
    ca_bundle_paths = [Path(path) for path in CA_BUNDLE_PATHS if Path(path).is_file()]
    if ca_bundle_paths:
        files["certificates.pem"] = ca_bundle_paths[0]
    _write_archive(bundle_path, files, _generate_text_files(executables))


def _generate_text_files(executable_names: Iterable[str]) -> dict[str, str]:
    """Return the content of the launchers and metadata files, by path in the bundle."""
    text_files = {}
    for name in executable_names:
        directory = "bin/search" if name == "rg" else "bin"
        text_files[f"{directory}/{name}"] = LAUNCHER_TEMPLATE.format(
            name=name, preamble=LAUNCHER_PREAMBLES.get(name, ""), flags=LAUNCHER_FLAGS.get(name, "")
        )
    # With this file, sys.path ignores the container's environment variables, working directory and site packages.
    text_files["programs/python._pth"] = f"../{STDLIB_DIRECTORY}\n../{STDLIB_DIRECTORY}/lib-dynload\n../packages\n"
    text_files["processor"] = os.uname().machine
    return text_files


def _find_executables(include_opencode: bool) -> dict[str, Path]:
    """Return the ELF executables to bundle, by command name."""
    locations = {"python": sys.executable, "git": shutil.which("git")}
    if not locations["git"]:
        raise MouseError("git is not on PATH, so it cannot be added to the bundle.")
    if include_opencode:
        opencode_path = find_opencode(None, Path.cwd())
        if not opencode_path:
            raise UsageError(f"engine=opencode requires OpenCode on this machine. Run `{INSTALL_COMMAND}`.")
        locations["opencode"] = str(opencode_path)
        locations["rg"] = shutil.which("rg")
    executables = {name: Path(location).resolve() for name, location in locations.items() if location}
    for path in executables.values():
        with path.open("rb") as file:
            if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
                raise MouseError(f"{path} is a script, not an ELF executable. Put its target first on PATH.")
    return executables


def _collect_standard_library() -> FileMap:
    root = Path(sysconfig.get_path("stdlib"))
    entries = [
        entry
        for entry in root.iterdir()
        if entry.name not in EXCLUDED_STDLIB_ENTRIES and not entry.name.startswith("config-")
    ]
    paths = [path for path in _walk_files(entries) if not path.name.startswith(("_tkinter.", "_test"))]
    return {f"{STDLIB_DIRECTORY}/{path.relative_to(root)}": path for path in paths}


def _collect_packages() -> FileMap:
    """Return the files of Mouse and its dependencies, with their cached bytecode."""
    package_directory = Path(__file__).parents[1]  # the metadata of an editable install does not list its files
    files = {
        f"packages/{path.relative_to(package_directory.parent)}": path for path in _walk_files([package_directory])
    }
    for distribution in _resolve_distributions("mouse-harness", "", set()):
        for relative_path in distribution.files or []:
            path = Path(str(relative_path.locate()))
            if not path.is_file() or ".." in relative_path.parts:
                continue
            files[f"packages/{relative_path}"] = path
            bytecode_name = Path("__pycache__", f"{relative_path.stem}.{sys.implementation.cache_tag}.pyc")
            if (path.parent / bytecode_name).is_file():
                files[f"packages/{relative_path.parent / bytecode_name}"] = path.parent / bytecode_name
    return files


def _resolve_distributions(name: str, extras: str, visited: set[tuple[str, str]]) -> Iterator[metadata.Distribution]:
    """Yield the installed distribution `name` and its transitive requirements, including those of `extras`."""
    key = (name.lower(), extras)
    if key in visited:
        return
    visited.add(key)
    distribution = next(iter(metadata.distributions(name=name)), None)
    if distribution is None:  # a requirement for another platform
        return
    yield distribution
    extra_names = re.findall(r"[\w.-]+", extras)
    for requirement in distribution.requires or []:
        extra_match = re.search(r"extra\s*==\s*.([\w.-]+)", requirement)
        name_match = re.match(r"([\w.-]+)\s*(\[[^]]*])?", requirement)
        if name_match and (not extra_match or extra_match[1] in extra_names):
            yield from _resolve_distributions(name_match[1], name_match[2] or "", visited)


def _walk_files(entries: Iterable[Path]) -> Iterator[Path]:
    """Yield the files in and below `entries`, except optimized bytecode."""
    for entry in entries:
        if entry.is_dir():
            yield from _walk_files(entry.iterdir())
        elif entry.is_file() and ".opt-" not in entry.name:
            yield entry


def _collect_shared_libraries(binaries: list[Path]) -> FileMap:
    """Return the dynamic loader and the shared libraries that `binaries` load."""
    result = asyncio.run(capture_output(["ldd", *map(str, binaries)]))
    libraries: FileMap = {}
    for soname, path in re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x", os.fsdecode(result.stdout), re.MULTILINE):
        is_loader = Path(path).name.startswith(("ld-", "ld64"))
        file_name = "ld.so" if is_loader else Path(soname or path).name
        libraries.setdefault(f"lib/{file_name}", Path(path))
    if "lib/ld.so" not in libraries or "lib/libc.so.6" not in libraries:
        raise MouseError(f"A bundle requires a Python that is dynamically linked with glibc; {sys.executable} is not.")
    for file_name in DLOPEN_LIBRARIES:
        library_path = libraries["lib/libc.so.6"].with_name(file_name)
        if library_path.is_file():
            libraries.setdefault(f"lib/{file_name}", library_path)
    return libraries


def _write_archive(archive_path: Path, files: FileMap, text_files: dict[str, str]) -> None:
    """Atomically write `files` and `text_files` to `archive_path` as a gzipped tar archive."""
    with tempfile.TemporaryDirectory(dir=archive_path.parent) as directory:
        temporary_path = Path(directory, "bundle")
        with gzip.open(temporary_path, "wb", compresslevel=1) as stream, tarfile.open(fileobj=stream, mode="w") as tar:
            for name, path in files.items():
                file_stat = path.stat()
                entry = _create_archive_entry(name, file_stat.st_size)
                entry.mtime = int(file_stat.st_mtime)  # bytecode is valid only while its source keeps its mtime
                with path.open("rb") as content:
                    tar.addfile(entry, content)
            for name, text in text_files.items():
                data = text.encode()
                tar.addfile(_create_archive_entry(name, len(data)), io.BytesIO(data))
        temporary_path.chmod(0o644)  # the container's user may differ from the user who uploads the file
        temporary_path.replace(archive_path)


def _create_archive_entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size = size
    entry.mode = 0o755
    return entry
