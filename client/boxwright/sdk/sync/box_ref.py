# Generated from aio/box_ref.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""What can be done inside a box."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, overload

from boxwright.api import routes
from boxwright.api.boxes import Metrics
from boxwright.api.executions import MAIN, ExecutionInfo, ExecutionList
from boxwright.api.languages import Language
from boxwright.api.streams import FRAMES
from boxwright.sdk.errors import BoxwrightError, InvalidArgumentError, StdinClosedError
from boxwright.sdk.requests import Request, Resend, as_bytes
from boxwright.sdk.results import MEMORY_LIMIT, ExecResult, Output
from boxwright.sdk.sync.agent_exec import AgentExec
from boxwright.sdk.sync.agents import Agents
from boxwright.sdk.sync.approvals import Holding
from boxwright.sdk.sync.browser import Browser
from boxwright.sdk.sync.desktop import Desktop
from boxwright.sdk.sync.execution import Execution, describe_command, new_id
from boxwright.sdk.sync.files import Files
from boxwright.sdk.sync.git import Git
from boxwright.sdk.sync.interpreter import Interpreter
from boxwright.sdk.sync.ports import Ports
from boxwright.sdk.sync.reader import Reader
from boxwright.sdk.sync.session import Session
from boxwright.sdk.sync.ssh import Ssh
from boxwright.sdk.transport.blocking import alongside

_WITH_OUTPUT = {"Accept": FRAMES}
_NPM = "npm", "install", "--no-audit", "--no-fund"
_INSTALLERS = {"python": ("python3", "-m", "pip", "install", "--no-input"), "javascript": _NPM, "typescript": _NPM}


class BoxRef(Ports, Interpreter, AgentExec, Holding):
    """A box of which only the name or id is known. That is enough for commands and files."""

    def __init__(self, session: Session, address: str) -> None:
        self.files = Files(session, {"box": address})
        self.ssh = Ssh(session, address)
        self.desktop = Desktop(self)
        self.browser = Browser(self)
        self.git = Git(self)
        self.agents = Agents(self)
        self._session = session
        self._address = address
        self._parts = {"box": address}

    @overload
    def exec(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stuck_after: float | None = None,
        stdin: str | bytes | None = None,
        tty: bool | tuple[int, int] = False,
        max_output: int = MEMORY_LIMIT,
        background: Literal[False] = False,
    ) -> ExecResult: ...

    @overload
    def exec(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stuck_after: float | None = None,
        stdin: str | bytes | bool | None = None,
        tty: bool | tuple[int, int] = False,
        max_output: int = MEMORY_LIMIT,
        background: Literal[True],
    ) -> Execution: ...

    def exec(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stuck_after: float | None = None,
        stdin: str | bytes | bool | None = None,
        tty: bool | tuple[int, int] = False,
        max_output: int = MEMORY_LIMIT,
        background: bool = False,
    ) -> ExecResult | Execution:
        """Run a program with its arguments, or a string in a shell. A command that fails returns its result.

        `timeout` kills it with all that it started, and so does being silent and idle for `stuck_after` seconds.
        `stdin` is its whole input, or True to hold that open for `write`.
        `tty` gives it a terminal, of this many columns and rows. If the caller is interrupted, the command is killed.
        """
        if stdin is True and not background:
            raise InvalidArgumentError("stdin=True needs background=True, or nothing could write", operation="exec")
        id, reader = new_id(), new_id()
        given = None if stdin is None or isinstance(stdin, bool) else as_bytes(stdin, "exec")
        body = describe_command(command, tty, cwd=cwd, user=user, env=env, timeout=timeout, stuck_after=stuck_after)
        body |= {"execution_id": id, "reader": reader, "stdin": stdin is True or given is not None}
        start = Request(routes.EXEC, self._parts, body=body, resend=Resend.ALWAYS, dated=True)
        in_one_request = not background and given is None
        if in_one_request:
            start.headers = _WITH_OUTPUT
        execution = Execution(
            self._session,
            self._address,
            id,
            reader=reader,
            opening=start if in_one_request else None,
            max_output=max_output,
        )
        try:
            if not in_one_request:
                self._session.call(start)
            if given is None:
                return execution if background else execution.wait()
            if background:
                self._feed(execution, given)
                return execution
            with alongside(lambda: self._feed(execution, given)):
                return execution.wait()
        except BaseException as error:
            if not isinstance(error, BoxwrightError):
                self._abandon(execution)
            raise

    def install(
        self, *packages: str, language: Language = "python", cwd: str | None = None, timeout: float | None = None
    ) -> ExecResult:
        """Install packages with pip, or with npm in `cwd`, for the next cells and commands. It raises if that fails."""
        if not (packages and language in _INSTALLERS):
            raise InvalidArgumentError(f"name packages for one of {', '.join(_INSTALLERS)}", operation="install")
        return (self.exec([*_INSTALLERS[language], "--", *packages], cwd=cwd, timeout=timeout)).check()

    def attach(self, id: str = MAIN, *, offset: int = 0, max_output: int = MEMORY_LIMIT) -> Execution:
        """A new reader of a command that runs or has ended lately. With no id, of the main process."""
        return Execution(self._session, self._address, id, offset=offset, max_output=max_output)

    def executions(self, *, all: bool = False) -> list[ExecutionInfo]:
        """The commands that run, and with `all` those that have ended lately."""
        request = Request(routes.LIST_EXECUTIONS, self._parts, {"all": all})
        return (self._session.get(request, ExecutionList)).executions

    def logs(self, *, tail: int | None = None, follow: bool = False) -> Generator[Output, None]:
        """The main process's output, or its last `tail` lines. The process never waits for this reader."""
        opening = Request(routes.READ_LOGS, self._parts, {"tail": tail, "follow": follow})
        return Reader(self._session, routes.READ_LOGS, self._parts, follow=follow, opening=opening).pieces()

    def wait_for_port(self, port: int, *, timeout: float = 60) -> None:
        self._session.call(Request(routes.WAIT_FOR_PORT, self._parts, {"port": port, "timeout_seconds": timeout}))

    def metrics(self, *, since: float | None = None) -> Metrics:
        """The present use of resources. With `since`, a Unix time, also its history."""
        return self._session.get(Request(routes.GET_METRICS, self._parts, {"since": since}), Metrics)

    def _feed(self, execution: Execution, data: bytes) -> None:
        try:
            with suppress(StdinClosedError):  # A command need not read all of its input.
                execution.write(data, close=True)
        except Exception:
            self._abandon(execution)  # Or it would wait for the rest for ever.
            raise

    def _abandon(self, execution: Execution) -> None:
        self._session.try_once(Request(routes.KILL_EXECUTION, {**self._parts, "execution": execution.id}))
