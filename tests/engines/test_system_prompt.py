import pytest

from mouse_harness.engines.system_prompt import build_system_prompt

SKILL_PATH = ".agents/skills/release/SKILL.md"


@pytest.mark.parametrize(
    ("front_matter", "expected_name", "expected_description"),
    [
        ("name: deploy\ndescription: Ship it", "deploy", "Ship it"),
        ("name: 1.10\ndescription: no", "1.10", "no"),
        ("description: >-\n  Ship it\n\n  today", "release", "Ship it today"),
        ('name: \'deploy\'\ndescription: "Say \\"go\\""', "deploy", 'Say "go"'),
        ("name: deploy\ndescription: Use when: shipping\n  today", "deploy", "Use when: shipping today"),
        ("name: deploy\ndescription: Fix issue #12 first", "deploy", "Fix issue #12 first"),
        ("name: deploy\ndescription: [beta]", "deploy", "[beta]"),
        ("name: deploy\nargument-hint: [a] [b]\ndescription: |\n  Ship it", "deploy", "Ship it"),
        ('description: "\\UFFFFFFFF"', "release", "\\UFFFFFFFF"),
        ("- a list", "release", ""),
    ],
)
def test_skill_is_listed_with_valid_or_invalid_yaml(project, front_matter, expected_name, expected_description):
    project.write_files({SKILL_PATH: f"---\n{front_matter}\n---\nBody"})
    assert build_system_prompt(project.path).endswith(f"\n- {expected_name} ({SKILL_PATH}): {expected_description}")


def test_skill_is_listed_by_directory_name_when_front_matter_is_missing(project):
    project.write_files({SKILL_PATH: "name: deploy"})
    assert build_system_prompt(project.path).endswith(f"\n- release ({SKILL_PATH}): ")
