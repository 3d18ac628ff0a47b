import pytest

from mouse_harness.checks.classification import infer_check_kind


@pytest.mark.parametrize(
    ("name", "command", "expected_kind"),
    [
        ("style", "uv run python -m ruff check . && black --check .", "lint"),
        ("web:lint", "cd web && npm run lint", "lint"),
        ("style", "node_modules/.bin/eslint .; cargo clippy; go vet ./...", "lint"),
        ("test-types", "ruff check && mypy tests", "typecheck"),
        ("all", "npx tsc && make build", "build"),
        ("build", "tsc -p .", "build"),
        ("unit-tests", "./run.sh", "test"),
        ("test", "make lint test", "test"),
        ("ci", "ruff check && ./run.sh", "custom"),
        ("build", "./compile.sh", "custom"),
        ("lint", "mypy || true", "custom"),
    ],
)
def test_check_kind_is_static_only_when_every_step_is_static(name, command, expected_kind):
    assert infer_check_kind(name, command) == expected_kind
