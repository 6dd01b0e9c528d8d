# Generated from aio/git.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""Git and GitHub, by way of the box's own `git` and `curl`. So its egress rules and secrets apply."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from boxwright.sdk import git_names
from boxwright.sdk.errors import GitError, GitHubError, InvalidArgumentError
from boxwright.sdk.git_names import PullRequest, branch_name
from boxwright.sdk.results import ExecResult

if TYPE_CHECKING:
    from boxwright.sdk.sync.box_ref import BoxRef

_TIMEOUT_SECONDS = 1800
_OUTPUT_BYTES = 16 << 20
_GIT = "git", "-c", str(git_names.login_setting())
_ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
_ANONYMOUS = "Boxwright <box@boxwright.invalid>"
# Calls $2 with the token that git would give to $1, and with stdin as the body. The rest is how to run git.
_CALL_API = r"""
remote=$1 api=$2 method=$3; shift 3
token=$(printf 'url=%s\n' "$remote" | "$@" credential fill | sed -n 's/^password=//p')
test -n "$token" || exit 1
test "$method" = GET && set -- || set -- --header 'Content-Type: application/json' --data-binary @-
exec curl --silent --show-error --globoff --location --post301 --proto =https --max-time 120 "$@" \
  --header "Authorization: Bearer $token" --header 'Accept: application/vnd.github+json' \
  --write-out '\n%{http_code}' --url "$api"
"""


class Git:
    def __init__(self, box: "BoxRef") -> None:
        self._box = box

    def clone(
        self,
        url: str,
        path: str | None = None,
        *,
        branch: str | None = None,
        depth: int | None = None,
        token_env: str | None = None,
        user: str | None = None,
        timeout: float = _TIMEOUT_SECONDS,
    ) -> "Repository":
        """Clone into `path`, or a folder of the repository's name. `branch` may also be a tag.

        `token_env` is the box's variable with the token for this host. For github.com it is GITHUB_TOKEN unless set.
        The clone remembers that, so a plain `git push` in the box works too.
        """
        options = {
            "config": git_names.login_setting(url, token_env),
            "branch": None if branch is None else branch_name(branch, "clone"),
            "depth": depth,
        }
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        path = path or git_names.folder_for(url)
        here = Repository(self._box, ".", user, timeout)
        here.run("clone", "--quiet", "--origin=origin", *given, "--", url, path)
        made = self.repository(path, user=user, timeout=timeout)
        if depth is not None:  # Or it would track one branch, and could neither switch to nor force-push another.
            made.run("remote", "set-branches", "origin", "*")
        whole_path = made.run("rev-parse", "--show-toplevel")
        return Repository(self._box, whole_path.removesuffix("\n"), user, timeout)

    def repository(self, path: str, *, user: str | None = None, timeout: float = _TIMEOUT_SECONDS) -> "Repository":
        """One that is in the box already. `timeout` holds for each of its commands."""
        return Repository(self._box, path, user, timeout)


class Repository:
    def __init__(self, box: "BoxRef", path: str, user: str | None, timeout: float) -> None:
        self.path = path
        self._box = box
        self._user = user
        self._timeout = timeout
        self._git = *_GIT, "-C", posixpath.join(".", path)

    def __repr__(self) -> str:
        return f"<Repository {self.path}>"

    def run(self, *arguments: str, stdin: str | None = None, env: Mapping[str, str] | None = None) -> str:
        """The output of any git command. Unlike the other methods, it passes options on as they are."""
        result = self._exec([*self._git, *arguments], stdin, env)
        return _checked(result, f"git {arguments[0]}" if arguments else "git").stdout

    def branch(self) -> str | None:
        """The present branch, or None if a commit or tag is checked out."""
        return (self.run("branch", "--show-current")).removesuffix("\n") or None

    def switch(self, branch: str, *, create: bool = False) -> None:
        """Go to a local or remote branch, or with `create` to a new one that begins here."""
        name = branch_name(branch, "switch")
        self.run("switch", "--quiet", *([f"--create={name}"] if create else ["--", name]))

    def changes(self) -> list[str]:
        """The paths that differ from the last commit, new files included."""
        listed = self.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return sorted({entry[3:] for entry in listed.split("\0") if entry})

    def commit(self, message: str, *, paths: Sequence[str] | None = None, author: str | None = None) -> str | None:
        """Commit all changes, or only those in `paths`. Returns the commit's hash, or None if nothing has changed.

        `author` is `Name <address>`. Unless set, it is the one that git is set up with, or else Boxwright.
        """
        if not message.strip():
            raise InvalidArgumentError("the message is empty", operation="commit")
        if isinstance(paths, str) or "" in (paths or ()):
            raise InvalidArgumentError("`paths` is a list of paths, none of them empty", operation="commit")
        if paths is not None and not paths:  # To git, no paths are all paths.
            return None
        if author is None and not self._holds("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
            author = _ANONYMOUS
        identity = None if author is None else git_names.identity(author)
        chosen = git_names.pathspecs(paths or ())
        self._stage(paths)
        if self._holds("diff", "--cached", "--quiet", *chosen):
            return None
        self.run("commit", "--quiet", "--cleanup=whitespace", "--file=-", *chosen, stdin=message, env=identity)
        return (self.run("rev-parse", "HEAD")).strip()

    def push(self, branch: str | None = None, *, remote: str = "origin", force: bool = False) -> None:
        """Push what is checked out, to the remote's branch of the same name or to `branch`.

        `force` overwrites that branch, unless it has commits that this clone has not fetched.
        """
        target = self._branch_or_present(branch, "push")
        options = ["--force-with-lease"] * force + ["--set-upstream"] * (branch is None)
        self.run("push", "--quiet", *options, "--", remote, f"HEAD:refs/heads/{target}")

    def open_pull_request(
        self,
        title: str,
        body: str = "",
        *,
        base: str | None = None,
        head: str | None = None,
        draft: bool = False,
        remote: str = "origin",
        api_url: str | None = None,
    ) -> PullRequest:
        """Ask on GitHub to merge a pushed branch, the present one unless set, into `base` or the default branch."""
        fields = {"title": title, "body": body, "draft": draft}
        fields["head"] = self._branch_or_present(head, "openPullRequest")
        remote_url = (self.run("remote", "get-url", "--", remote)).strip()
        api = git_names.repository_api(remote_url, api_url)
        if base is None:
            (base,) = self._call_api(remote_url, api, None, default_branch=str)
        fields["base"] = branch_name(base, "openPullRequest")
        return PullRequest(*self._call_api(remote_url, f"{api}/pulls", fields, number=int, html_url=str))

    def _stage(self, paths: Sequence[str] | None) -> None:
        if paths:  # `add` refuses a file that `git rm` or `git mv` has taken away.
            options = "--cached", "--name-only", "-z", "--relative", "--no-renames", "--diff-filter=D"
            listed = self.run("diff", *options)
            if not (paths := sorted(set(paths) - set(listed.split("\0")))):
                return
        self.run("add", "--all", *git_names.pathspecs(paths or ()))

    def _branch_or_present(self, branch: str | None, operation: str) -> str:
        if (name := self.branch() if branch is None else branch) is None:
            raise InvalidArgumentError("no branch is checked out, so name one", operation=operation)
        return branch_name(name, operation)

    def _call_api(self, remote_url: str, url: str, body: Mapping[str, Any] | None, **wanted: type) -> list[Any]:
        """The answer's fields of these names and types."""
        command = ["/bin/sh", "-c", _CALL_API, "sh", remote_url, url, "POST" if body else "GET", *self._git]
        result = _checked(self._exec(command, json.dumps(body) if body else None), "openPullRequest")
        text, _, status = result.stdout.rpartition("\n")
        try:
            answer = json.loads(text)
            if status.startswith("2"):
                return [kind(answer[name]) for name, kind in wanted.items()]
            details = (
                each.get("message", each) if isinstance(each, dict) else each for each in answer.get("errors", ())
            )
            text = ": ".join(map(str, [answer["message"], *details]))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass  # It is not GitHub's, and is shown as it is.
        raise GitHubError(f"{url} answered {status[:3]}: {text[:1000]}", operation="openPullRequest")

    def _holds(self, *arguments: str) -> bool:
        return (self._exec([*self._git, *arguments])).exit_code == 0

    def _exec(self, command: list[str], stdin: str | None = None, env: Mapping[str, str] | None = None) -> ExecResult:
        variables = {**_ENVIRONMENT, **(env or {})}
        return self._box.exec(
            command, user=self._user, env=variables, timeout=self._timeout, stdin=stdin, max_output=_OUTPUT_BYTES
        )


def _checked(result: ExecResult, operation: str) -> ExecResult:
    if not (result.exit_code or result.lost):
        return result
    complaint = (result.stderr or result.stdout)[-2000:].strip() or f"it exited with code {result.exit_code}"
    if result.timed_out or not result.exit_code:
        complaint = "it timed out" if result.timed_out else f"its output has more than {_OUTPUT_BYTES} bytes"
    needs_token = "could not read Username" in complaint or "Authentication failed" in complaint
    suggestion = "Give the box a secret for this host, and clone with its variable as `token_env`." * needs_token
    error = GitError(complaint, operation=operation, suggestion=suggestion)
    error.result = result
    raise error
