"""Recognize the ignored files that a build or a program can generate again."""

import re

BUILD_DIRECTORY_PATTERN = re.compile(
    r"\.?_?(?:build|builds|dist|out|target|obj|objs|bin|lib|esm|cjs|gen|generated|__generated__|site|public|vendor|deps"
    r"|coverage|htmlcov|te?mp|logs?|next|nuxt|output(?<=\.output)|svelte-kit|angular|dart_tool|terraform|eggs"
    r"|bower_components|test-results|playwright-report|storybook-static|Pods|DerivedData|CMakeFiles)"
    r"|\.idea|\.vs"  # an editor that is left open rewrites these
    r"|(?:build|dist|cmake-build|bazel)[-_].+|.+[-_](?:build|out|dist)|.*cache"
)
BUILD_FILE_PATTERN = re.compile(
    r".*\.(?:o|a|d|obj|so|dylib|dll|exe|wasm|class|jar|whl|gem|beam|py[cod]|map|min\.js|min\.css|tsbuildinfo|test"
    r"|gcda|gcno|prof|lcov|aux|toc|log|out|err|pid|tmp|sw[op]|lock|cache|(?:db|sqlite3?)-(?:shm|wal|journal))"
    r"|.*(?:_pb2(?:_grpc)?|\.pb|[._]gen|[._]generated)\.\w+|_version\.py|next-env\.d\.ts|package-lock\.json"
    r"|\.coverage\..+|(?:coverage|junit)\.(?:xml|json)|CMakeCache\.txt"
)
EXECUTABLE_MAGIC_NUMBERS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# The suffixes of the source files from which a compiler writes each suffix into the same directory.
SOURCE_SUFFIXES = {
    ".js": (".ts", ".tsx", ".coffee"),
    ".d.ts": (".ts", ".tsx"),
    ".css": (".scss", ".sass", ".less"),
    ".c": (".pyx", ".y", ".l"),
    ".pdf": (".tex",),
}


def is_build_output(path: str, content: bytes, workspace_paths: set[str]) -> bool:
    """Return whether the ignored file `path` is build output, by its name, its `content` or its source file."""
    *directory_names, file_name = path.split("/")
    source_paths = [
        path.removesuffix(suffix) + source_suffix
        for suffix, source_suffixes in SOURCE_SUFFIXES.items()
        if path.endswith(suffix)
        for source_suffix in source_suffixes
    ]
    return bool(
        any(BUILD_DIRECTORY_PATTERN.fullmatch(name) for name in directory_names)
        or BUILD_FILE_PATTERN.fullmatch(file_name)
        or content.startswith(EXECUTABLE_MAGIC_NUMBERS)
        or not workspace_paths.isdisjoint(set(source_paths) - {path})
    )
