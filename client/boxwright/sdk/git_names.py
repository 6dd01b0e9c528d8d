"""Checks what goes to git and GitHub, so that none of it is read as an option, a revision or a command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from boxwright.sdk.errors import InvalidArgumentError

# As `git check-ref-format --branch`, which would also expand `@{-1}`. To git, `@` and `HEAD` are the present branch.
_NO_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|[./]$|(^|/)\.|\.lock(/|$)|^(@|HEAD|)$")
_ADDRESS = re.compile(r"[A-Za-z0-9][-.A-Za-z0-9]*(:\d+)?|\[[0-9A-Fa-f:]+\](:\d+)?")
_REPOSITORY_PATH = re.compile(r"/(\w[-\w.]*/(?!\.\.?(?:\.git)?/?$)[-\w.]+?)(?:\.git)?/?", re.ASCII)
_GITHUB = "https://github.com"


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str


def branch_name(name: str, operation: str) -> str:
    if _NO_BRANCH.search(name):
        raise InvalidArgumentError(f"{name!r} cannot be the name of a branch", operation=operation)
    return name


def pathspecs(paths: Sequence[str]) -> list[str]:
    return ["--", *(f":(literal){path}" for path in paths)]


def identity(author: str) -> dict[str, str]:
    """The variables for `Name <address>`."""
    if not (match := re.fullmatch(r"([^<>\n]+) <([^<>\s]+)>", author)):
        raise InvalidArgumentError(f"write the author as `Name <address>`, not {author!r}", operation="commit")
    parts = {"NAME": match[1], "EMAIL": match[2]}
    return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in parts.items()}


def folder_for(url: str) -> str:
    name = re.split("[/:]", url.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
    if name in ("", ".", ".."):
        raise InvalidArgumentError("the URL does not end with a name, so give a path", operation="clone")
    return name


def login_setting(url: str = _GITHUB, token_env: str | None = None) -> str | None:
    """The setting with which git answers that URL's host with a variable's value. Only github.com has a default."""
    parts = _split(url, "clone")
    if parts.scheme in ("http", "https") and "@" in parts.netloc:  # The message does not repeat the URL.
        suggestion = "Make the token one of the box's `secrets`, and name its variable as `token_env`."
        raise InvalidArgumentError("a login in the URL would enter the box", operation="clone", suggestion=suggestion)
    if parts.scheme != "https":
        if token_env:
            raise InvalidArgumentError("a token needs an https URL", operation="clone")
        return None
    origin = f"https://{_address(parts, 'clone')}"
    if not (variable := token_env or ("GITHUB_TOKEN" if origin == _GITHUB else None)):
        return None
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", variable):
        raise InvalidArgumentError("`token_env` is the name of a variable, not its value", operation="clone")
    answer = f'printf "username=x-access-token\\npassword=%s\\n" "${variable}"'
    return f'credential.{origin}.helper=!f() {{ test -z "${variable}" || {answer}; }}; f'


def repository_api(remote_url: str, api_url: str | None = None) -> str:
    """Where GitHub's API has the repository that git knows by this URL."""
    parts = _split(remote_url, "openPullRequest")
    if not (parts.scheme == "https" and (path := _REPOSITORY_PATH.fullmatch(parts.path))):
        raise InvalidArgumentError("the remote's URL is not https://HOST/OWNER/NAME", operation="openPullRequest")
    if api_url is None:
        host = _address(parts, "openPullRequest")
        is_hosted = host == "github.com" or host.endswith(".ghe.com")
        api_url = f"https://api.{host}" if is_hosted else f"https://{host}/api/v3"
    elif not api_url.startswith("https://"):
        raise InvalidArgumentError("`api_url` must begin with https://", operation="openPullRequest")
    return f"{api_url.rstrip('/')}/repos/{path[1]}"


def _split(url: str, operation: str) -> SplitResult:
    if re.search(r"[\x00-\x1f\x7f]", url):
        raise InvalidArgumentError("the URL has a control character", operation=operation)
    try:
        return urlsplit(url)
    except ValueError:
        raise InvalidArgumentError("the URL is malformed", operation=operation) from None


def _address(parts: SplitResult, operation: str) -> str:
    if not _ADDRESS.fullmatch(address := parts.netloc.rpartition("@")[2]):
        raise InvalidArgumentError(f"{address!r} is no host", operation=operation)
    return address.lower()
