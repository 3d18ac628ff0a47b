from support.model import API_KEY


def test_diff_applies_and_omits_earlier_edits_ignored_files_and_api_keys(project, agent, monkeypatch, tmp_path):
    monkeypatch.setenv("MOUSE_API_KEY", API_KEY)
    project.write_files({"a": "1\n", "b": "1\n", ".gitignore": ".env\n", "config": f"{API_KEY}\n"}).commit_files()
    project.write_files({"b": "earlier\n"})
    project.run_shell("cp -a . ../copy")
    agent(r"echo 2 >> a; printf '\0\377' > binary; echo password > .env; echo more >> config")
    patch_path = tmp_path / "patch"
    with patch_path.open("wb") as file, project.start_mouse("diff", stdout=file) as process:
        first_notice, second_notice = process.stderr.read().splitlines()
    assert first_notice.endswith(" .env (ignored by git)")
    assert second_notice.endswith(" config (contains a secret)")
    for omitted_text in ("earlier", "password", API_KEY):
        assert omitted_text not in patch_path.read_text()
    project.run_shell("cd ../copy; git apply ../patch; cmp a ../repo/a; cmp binary ../repo/binary")
