"""The git helpers, on a remote inside the box. tests/test_e2e/test_network.py has those with a token."""

import random
import subprocess

import pytest

from boxwright.sdk import errors, git_names

SEED_REMOTE = """
git init -q --bare -b main ./-remote.git && cd ./-remote.git &&
git update-ref HEAD $(git -c user.name=t -c user.email=t@a.test commit-tree -m Begin $(git mktree </dev/null))
"""


@pytest.fixture
def box(one_client, workspace):
    return one_client.boxes.get(workspace.box)


def new_remote(box, folder):
    box.files.mkdir(folder)
    box.exec(SEED_REMOTE, cwd=folder).check()
    return box.git.repository(f"{folder}/-remote.git")


def test_names_messages_and_paths_are_data(client, workspace, folder):
    box = client.boxes.get(workspace.box)
    remote = new_remote(box, folder)
    repository = box.git.clone(remote.path, f"{folder}/-a $(id)")
    assert repository.path == f"{folder}/-a $(id)"
    repository.switch(branch := "+x/$(id);'é", create=True)
    for name in ("--all", "*", ":(top)b"):
        box.files.write(f"{repository.path}/{name}", name)
    message = "--amend $(id)\n\n# no comment"
    commit = repository.commit(message, paths=["--all", "*"], author="A `id` <a@a.test>")
    assert repository.changes() == [":(top)b"]
    repository.push()
    shown = remote.run("log", "-1", "--format=%H %an %ce %B", f"refs/heads/{branch}")
    assert shown.strip() == f"{commit} A `id` a@a.test {message}"


def test_nothing_is_committed_or_overwritten_unasked(box, folder):
    remote = new_remote(box, folder)
    ours, theirs = (box.git.clone(remote.path, f"{folder}/{name}") for name in ("ours", "theirs"))
    assert ours.commit("Nothing") is None
    for each in ours, theirs:
        box.files.write(f"{each.path}/file", each.path)
    assert ours.commit("No paths", paths=[]) is None
    kept, mine = theirs.commit("Theirs"), ours.commit("Ours")
    theirs.push()
    for force in False, True:
        with pytest.raises(errors.GitError, match="rejected"):
            ours.push(force=force)
    assert remote.run("log", "-1", "--format=%H %an") == f"{kept} Boxwright\n"
    theirs.push("other")
    ours.run("fetch")
    ours.push(force=True)
    assert remote.run("rev-parse", "main") == f"{mine}\n"
    ours.switch("other")
    assert ours.run("rev-parse", "HEAD") == f"{kept}\n"


def test_a_shallow_clone_commits_a_move_and_rewrites_its_own_branch(box, folder):
    remote = new_remote(box, folder)
    repository = box.git.clone(f"file://{remote.path}", f"{folder}/clone", depth=1)
    repository.switch("work", create=True)
    box.files.write(f"{repository.path}/old", "text")
    repository.commit("Add")
    repository.push()
    repository.run("mv", "old", "new")
    assert repository.commit("Move", paths=repository.changes())
    assert repository.changes() == []
    repository.push()
    repository.run("reset", "--hard", "HEAD^")
    repository.push(force=True)
    assert remote.run("log", "--format=%s", "work") == "Add\nBegin\n"


def test_a_url_or_remote_runs_no_command(box, folder):
    repository = box.git.clone(new_remote(box, folder).path, f"{folder}/clone")
    for url in f"--upload-pack=touch {folder}/ran", f"ext::touch {folder}/ran":
        with pytest.raises(errors.GitError):
            box.git.clone(url, f"{folder}/other")
    with pytest.raises(errors.GitError):
        repository.push(remote=f"--receive-pack=touch {folder}/ran")
    assert not box.files.exists(f"{folder}/ran")


def test_only_github_is_offered_the_token_by_default(box):
    def password_for(host):
        asked = {"stdin": f"url=https://{host}/a/b\n", "env": {"GITHUB_TOKEN": "a'b$c"}}
        return box.git.repository("/").run("credential", "fill", **asked).splitlines()[-1]

    assert password_for("github.com") == "password=a'b$c"  # git only looks it up, and sends nothing.
    with pytest.raises(errors.GitError):
        password_for("github.com.a.test")


def test_a_box_of_another_preset_says_that_it_has_no_agents(box):
    with pytest.raises(errors.UnsupportedError, match='image_ref="agent"'):
        box.agents.start()


def test_branch_names_are_judged_as_git_judges_them(tmp_path):
    chance, pieces = random.Random(8), [*"aaab/.-@{ ~:*\\é+", ".lock", "HEAD"]
    for name in {"".join(chance.choices(pieces, k=chance.randint(0, 4))) for _ in range(400)}:
        by_git = subprocess.run(["git", "check-ref-format", "--branch", name], cwd=tmp_path, capture_output=True)
        if by_git.returncode == 0 and name != "@":
            assert git_names.branch_name(name, "test") == name
        else:
            with pytest.raises(errors.InvalidArgumentError):
                git_names.branch_name(name, "test")


@pytest.mark.parametrize(
    ("url", "token_env"),
    [
        ("https://me:hush@a.test/a/b", None),
        ("http://hush@a.test/a/b", None),
        ("https://a.test/a/b", "hush-$(id)"),
        ("http://a.test/a/b", "TOKEN"),
        ("https://a.test=!id/a/b", "TOKEN"),
        ("https://a.test/a/b\nhost=hush", "TOKEN"),
    ],
)
def test_a_login_that_would_leak_or_be_syntax_is_refused_and_not_repeated(url, token_env):
    with pytest.raises(errors.InvalidArgumentError) as refusal:
        git_names.login_setting(url, token_env)
    assert "hush" not in str(refusal.value)


def test_the_api_is_found_from_the_remote():
    assert git_names.repository_api("https://github.com/a/b.js.git") == "https://api.github.com/repos/a/b.js"
    assert git_names.repository_api("https://x.ghe.com/a/.github/") == "https://api.x.ghe.com/repos/a/.github"
    assert git_names.repository_api("https://git:x@a.test:8443/a/b") == "https://a.test:8443/api/v3/repos/a/b"
    for url in "git@a.test:a/b", "https://a.test/a/..", "https://a.test/a/...git", "https://a.test/a/b/c", "/a/b":
        with pytest.raises(errors.InvalidArgumentError):
            git_names.repository_api(url)
