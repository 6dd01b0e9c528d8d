"""From the steps of an E2B template to a Dockerfile. No I/O."""

import json
import re
from typing import Annotated, Literal

from pydantic import Field

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.build import UPLOAD_ID
from boxwright.gateway.e2b.call import Json, Wire

DEFAULT_USER = "user"

# E2B gives every image this user. The tools for that differ among distributions, and the files do not.
_ADD_USER = (
    "grep -q ^user: /etc/passwd || { n=1000;"
    " while cut -d: -f3 /etc/passwd /etc/group | grep -qx $n; do n=$((n+1)); done;"
    " echo user:x:$n:$n::/home/user:$(command -v bash || echo /bin/sh) >>/etc/passwd; echo user:x:$n: >>/etc/group;"
    " [ ! -f /etc/shadow ] || echo 'user:*:1:0:99999:7:::' >>/etc/shadow;"
    " mkdir -p /home/user /etc/sudoers.d && chown $n:$n /home/user"
    " && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user; }"
)
_ADD_FOLDER = '[ -d "$0" ] || { mkdir -p -- "$0" && chown -- "$1" "$0"; }'
_IN_BEST_SHELL = 'exec "$(command -v bash || echo sh)" -c "$0"'
_USER = re.compile(r"[A-Za-z0-9_][-A-Za-z0-9_.]*(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?")
_MODE = re.compile("[0-7]{3,4}")
_VARIABLE = re.compile(r"[A-Za-z_][-.\w]*")


class Step(Wire):
    type: Literal["RUN", "COPY", "ENV", "WORKDIR", "USER"]
    args: list[str] = Field(min_length=1)
    files_hash: Annotated[str, Field(pattern=UPLOAD_ID)] | None = None
    force: bool | None = None
    force_upload: bool | None = None


class Recipe:
    """`user` is who the base's commands run as, if E2B's clients built it. `token` is new for each build."""

    def __init__(self, base: str, user: str | None, steps: list[Step], token: str) -> None:
        self.user = user or DEFAULT_USER
        self.uploads: dict[str, Json] = {}
        self._lines = [f"FROM {base}"]
        if user is None:
            self._lines += [*self._run_as("root", _ADD_USER), "WORKDIR /home/user"]
        for step in steps:
            if step.force:  # A new ARG is a miss in the cache for every RUN after it.
                self._lines.append(f"ARG BOXWRIGHT_BUILD={token}")
            self._lines += self._translate(step)

    @property
    def dockerfile(self) -> str:
        return "\n".join(self._lines) + "\n"

    def _run_as(self, user: str, command: str) -> list[str]:
        return [f"USER {user}", f"RUN {command}", f"USER {self.user}"]

    def _translate(self, step: Step) -> list[str]:
        match step.type, step.args:
            case "RUN", [command] | [command, ""]:
                return [f"RUN {_listed(in_shell(command))}"]
            case "RUN", [command, user]:
                return self._run_as(_checked(user, _USER), _listed(in_shell(command)))
            case "COPY", [source, target, *rest] if step.files_hash and len(rest) <= 2:
                owner, mode = (*rest, "", "")[:2]
                self.uploads[step.files_hash] = {"id": step.files_hash, "path": step.files_hash}
                flags = f"--chown={_checked(owner or self.user, _USER)}"
                flags += f" --chmod={_checked(mode, _MODE)}" if mode else ""
                return [f"COPY {flags} {_listed([_quoted(f'{step.files_hash}/{source}'), _quoted(target)])}"]
            case "ENV", words if len(words) % 2 == 0:
                pairs = zip(words[::2], words[1::2], strict=True)
                return [f"ENV {_checked(name, _VARIABLE)}={_quoted(value, expands=True)}" for name, value in pairs]
            case "WORKDIR", [path]:
                making = _listed(["/bin/sh", "-c", _ADD_FOLDER, path, self.user])
                return [*self._run_as("root", making), f"WORKDIR {_quoted(path)}"]
            case "USER", [user]:
                self.user = _checked(user, _USER)
                return [f"USER {user}"]
        raise ApiError(Reason.INVALID_ARGUMENT, f"a {step.type} step cannot have these {len(step.args)} arguments")


def in_shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", _IN_BEST_SHELL, command]


def _listed(words: list[str]) -> str:
    return json.dumps(words).replace("<", r"\u003c")  # Or `<<EOF` in a command could pass for the Dockerfile's own.


def _quoted(word: str, *, expands: bool = False) -> str:
    """As in E2B, a variable's value may name other variables."""
    if re.search("[\n\r\0]", word):
        raise ApiError(Reason.INVALID_ARGUMENT, f"{word!r:.100} has a line break, which only a command may")
    return '"' + re.sub(r'["\\]' if expands else r'["\\$]', r"\\\g<0>", word) + '"'


def _checked(word: str, form: re.Pattern[str]) -> str:
    if not form.fullmatch(word):
        raise ApiError(Reason.INVALID_ARGUMENT, f"{word!r:.100} is no user, mode or variable's name")
    return word
