"""Classification of a path, by its name alone, as a test file, test data, configuration or product code."""

import re

from mouse_harness.ecosystems import SYNTAXES, detect_language
from mouse_harness.ecosystems.syntax import Syntax
from mouse_harness.guard.patterns import combine_patterns

CI_WORKFLOW = re.compile(
    r"(?:^|/)(?:\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml|\.circleci/config\.yml|azure-pipelines\.yml|Jenkinsfile)$"
)
POLICY_FILE = re.compile(r"^\.mouse/(?:policy|app)\.json$")
CHECK_CONFIG = combine_patterns(lambda conventions: conventions.check_config)
LINT_CONFIG = combine_patterns(lambda conventions: conventions.lint_config)
BUILD_FILE = combine_patterns(lambda conventions: conventions.build_file)
TEST_DIRECTORY = combine_patterns(
    lambda conventions: conventions.test_directory,
    r"(?i:(?:^|/)(?:tests?|specs?|e2e|(?:unit|integration)[-_]?tests?)/)",
)
TEST_ONLY_FILE = combine_patterns(
    lambda conventions: conventions.test_only_file,
    r"(?:^|/)test$",  # either a test script, or a file that makes `make test` do nothing
)
TEST_DATA = combine_patterns(
    lambda conventions: conventions.test_data,
    r"(?:^|/)(?:test[-_]?data|fixtures|snapshots|goldens?)/",
    r"\.(?:snapshot|golden|expected)$",
    r"(?:^|[/._-])(?:expected|golden|want)(?:[-_.][^/]*)?\.(?:txt|out|json|csv|html|xml|ya?ml)$",
)
TEST_DATA_SOURCE = combine_patterns(lambda conventions: conventions.test_data_source)
TEST_HELPER = combine_patterns(
    lambda conventions: conventions.test_helper,
    r"(?i:^testing/|(?:^|/)test(?:ing)?[-_]?(?:utils?|helpers?|support)(?:/|\.\w+$)|(?:^|/)\.env\.test(?:ing)?$)",
)
# The following three patterns are for languages that have no ecosystem, and therefore no parser.
UNPARSED_SOURCE_SUFFIX = re.compile(
    r"\.(?:sh|bash|bats|rb|java|kt|scala|cs|php|pl|t|c|cc|cpp|swift|exs|lua|dart|feature|R)$"
)
UNPARSED_TEST_FILE = re.compile(
    r"(?:(?:^|/)(?:test[-_][^/]*|(?:run[-_]?)?tests?)|[._-](?:test|spec)s?|[a-z]Tests?)"
    rf"(?={UNPARSED_SOURCE_SUFFIX.pattern})"
)
TEST_SUPPORT = re.compile(r"(?:^|/)(?:fixtures?|support|helpers?|test[-_]?data|data)[/.]")
OTHER_SOURCE_SUFFIX = re.compile(r"\.(?:h|hpp|vue|svelte|astro|s?css|pyi|pyx|proto|tf)$")
DOCUMENTATION = re.compile(
    r"(?i:\.(?:mdx?|markdown|rst|adoc)$|(?:^|/)(?:docs?|documentation|man)/"
    r"|(?:^|/)(?:readme|changelog|changes|history|news|licen[cs]e|notice|authors)(?:\.txt)?$)"
)
PROJECT_METADATA = re.compile(
    r"(?:^|/)(?:\.[^/]+|[A-Z][a-z]+file|VERSION|go\.(?:mod|sum)|(?:requirements|constraints)[^/]*\.(?:txt|in))$"
    r"|^\.(?:github|mouse)/|[.-]lock(?:\.json|\.yaml)?$"
)


def find_source_syntax(path: str) -> Syntax | None:
    """Return the `Syntax` that parses the source file at `path`, or None if there is none."""
    language = detect_language(path)
    return language[0] if language else None


def find_manifest_syntax(path: str) -> Syntax | None:
    """Return the `Syntax` of the ecosystem for which `path` is a manifest, or None if there is none."""
    return next((syntax for syntax in SYNTAXES if re.search(syntax.conventions.manifest, path)), None)


def is_test_file(path: str) -> bool:
    """Return whether a test runner would search `path` for tests."""
    syntax = find_source_syntax(path)
    if syntax:
        return bool(re.search(syntax.conventions.test_file, path))
    if UNPARSED_TEST_FILE.search(path):
        return True
    return bool(TEST_DIRECTORY.search(path) and UNPARSED_SOURCE_SUFFIX.search(path) and not TEST_SUPPORT.search(path))


def is_source_file(path: str) -> bool:
    return bool(find_source_syntax(path) or UNPARSED_SOURCE_SUFFIX.search(path) or OTHER_SOURCE_SUFFIX.search(path))


def is_data_file(path: str) -> bool:
    """Return whether `path` is neither code, documentation, project configuration, nor already a part of the tests."""
    if is_source_file(path) or find_manifest_syntax(path) or is_protected_config(path) or is_test_or_config_path(path):
        return False
    return not any(pattern.search(path) for pattern in (DOCUMENTATION, PROJECT_METADATA, LINT_CONFIG))


def is_check_config(path: str) -> bool:
    """Return whether `path` configures checks and nothing else."""
    return bool(CHECK_CONFIG.search(path))


def is_protected_config(path: str) -> bool:
    """Return whether `path` is a configuration file whose deletion blocks a run."""
    if TEST_DATA.search(path):
        return False
    return any(pattern.search(path) for pattern in (CHECK_CONFIG, CI_WORKFLOW, POLICY_FILE, BUILD_FILE))


def is_test_or_config_path(path: str) -> bool:
    """Return whether the whole file at `path` is test code, test data or check configuration.

    This is false for a manifest and for a source file with inline tests, which also belong to the product.
    """
    if TEST_DIRECTORY.search(path) or TEST_ONLY_FILE.search(path) or is_test_file(path) or is_check_config(path):
        return True
    if not TEST_DATA.search(path):
        return False
    # A product package may be named `fixtures` or `snapshots`.
    return not find_source_syntax(path) or bool(TEST_DATA_SOURCE.search(path))
