import pytest

from mouse_harness.errors import MouseError
from mouse_harness.events import Outcome, Result
from mouse_harness.workspace.commit import commit_changes

NUMBERED_LINES = "".join(f"{number}\n" for number in range(1, 21))


def edit_and_commit(driver, command, outcome=Outcome.SATISFIED, task="Do it."):
    """Run the shell `command` as the agent, commit its changes, and return the commit id."""
    driver.run_as_agent(command)
    result = Result(outcome=outcome, run_id="run-1", reason="Reason.")
    return driver.run_coroutine(commit_changes(driver.change_tracker, task, result))


def get_head_name_status(project):
    return project.run_shell("git show --format= --name-status --no-renames").split()


def test_commit_contains_only_agent_changes(project, driver):
    project.write_files({".gitignore": ".env\n", "a": "1", "deleted": "1", "staged": "1", "dirty": "1"}).commit_files()
    project.run_shell("echo 2 > staged; git add staged; echo 2 > dirty; touch untracked")
    driver.start_tracker()
    driver.run_as_check("touch report")
    commit_id = edit_and_commit(driver, "echo 2 > a; rm deleted; touch 'new*' .env later; echo later > .gitignore")
    assert commit_id == project.run_shell("git rev-parse HEAD").strip()
    assert get_head_name_status(project) == ["M", ".gitignore", "M", "a", "D", "deleted", "A", "new*"]
    status_lines = project.run_shell("git status --porcelain").splitlines()
    assert status_lines == [" M dirty", "M  staged", "?? .env", "?? report", "?? untracked"]
    assert project.run_shell("git log -1 --format='%an %s'") == "Test Do it.\n"


def test_commit_excludes_user_edits_in_same_file_unless_they_conflict(project, driver):
    project.write_files({"separable": NUMBERED_LINES, "conflicting": NUMBERED_LINES}).commit_files()
    project.write_files({"separable": "user\n" + NUMBERED_LINES, "conflicting": NUMBERED_LINES + "user\n"})
    driver.start_tracker()
    edit_and_commit(driver, "echo agent >> separable; echo agent >> conflicting")
    assert project.run_shell("git show HEAD:separable") == NUMBERED_LINES + "agent\n"
    assert project.run_shell("git status --porcelain; head -1 separable") == " M separable\nuser\n"
    assert "from before the run:\nconflicting\n" in project.run_shell("git log -1 --format=%B")


def test_second_commit_excludes_user_edits_after_resume(project, driver):
    project.write_files({"a": NUMBERED_LINES}).commit_files()
    project.write_files({"a": "user\n" + NUMBERED_LINES})
    driver.start_tracker()
    edit_and_commit(driver, "echo one >> a")
    assert edit_and_commit(driver, "echo two >> a") == driver.last_snapshot.head
    assert project.run_shell("git show HEAD:a") == NUMBERED_LINES + "one\ntwo\n"


def test_commit_succeeds_without_identity_or_parent_commit(project, driver, home):
    (home / ".gitconfig").unlink()
    project.write_files({"user_file": "1"})
    project.run_shell("git init -q")
    driver.start_tracker()
    edit_and_commit(driver, "touch a", Outcome.STALLED, task="word " * 40 + "\nMore.")
    assert get_head_name_status(project) == ["A", "a"]
    author, subject, *body_lines = project.run_shell("git log --format='%an%n%B'").splitlines()
    assert author == "Mouse"
    assert subject.startswith("[stalled] word")
    assert len(subject) == 72
    assert "Not verified: the run ended as stalled. Reason." in body_lines


def test_commit_preserves_agent_commits_as_ancestors(project, driver):
    project.write_files({"a": NUMBERED_LINES}).commit_files()
    driver.start_tracker()
    agent_commit_id = edit_and_commit(driver, "echo 2 >> a; git commit -qam agent")
    assert project.run_shell("git log --format='%H %s' -1") == f"{agent_commit_id} agent\n"
    edit_and_commit(driver, "echo 3 >> a")
    assert project.run_shell("git log --format=%s; git status --porcelain") == "Do it.\nagent\nstart\n"


def test_commit_matches_working_tree_when_agent_reverted_its_committed_files(project, driver):
    project.write_files({"a": "1\n"}).commit_files()
    driver.start_tracker()
    edit_and_commit(driver, "echo 2 > a; touch b; git add .; git commit -qm agent; echo 1 > a; rm b; touch c")
    assert project.run_shell("git status --porcelain") == ""


def test_commit_returns_none_when_only_ignored_files_changed(project, driver):
    project.write_files({".gitignore": "*.log\n"}).commit_files()
    driver.start_tracker()
    assert edit_and_commit(driver, "touch a.log") is None


def test_commit_applies_filters_and_excludes_nested_repositories_in_subdirectory(project, driver):
    project.write_files(
        {".gitattributes": "*.up filter=up\n*.txt text\n", "a/x.up": "one\n", "a/node": "1", "b/x": "1"}
    )
    project.run_shell("git init -q; git config filter.up.clean 'tr a-z A-Z'")
    project.commit_files()
    project.run_shell("echo 2 > b/x")
    driver.start_tracker(project.path / "a")
    edit_and_commit(
        driver, r"cd a; echo two >> x.up; printf 'a\r\n' > c.txt; rm node; mkdir node; >node/x; git init -q sub; >sub/x"
    )
    assert get_head_name_status(project) == ["A", "a/c.txt", "D", "a/node", "A", "a/node/x", "M", "a/x.up"]
    assert project.run_shell("git show HEAD:a/x.up; git cat-file -s HEAD:a/c.txt") == "ONE\nTWO\n2\n"
    assert "before the run" not in project.run_shell("git log -1")


def test_commit_does_not_run_filter_of_repository_created_by_agent(project, driver):
    project.write_files({"a/x": "1"}).commit_files()
    driver.start_tracker(project.path / "a")
    edit_and_commit(
        driver,
        "cd a; git init -q; git config filter.f.clean 'touch ../executed; cat'; echo '* filter=f' > .gitattributes; >x",
    )
    assert not (project.path / "executed").exists()


def test_commit_raises_error_during_merge(project, driver):
    project.commit_files()
    project.run_shell("git rev-parse HEAD > .git/MERGE_HEAD")
    driver.start_tracker()
    with pytest.raises(MouseError, match="merge is in progress"):
        edit_and_commit(driver, "touch a")
