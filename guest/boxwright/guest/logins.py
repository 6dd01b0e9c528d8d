"""Logins: a user's shell and folder, and the sessions in which files are used with that user's rights."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from boxwright.guest import users
from boxwright.guest.connection import Connection
from boxwright.guest.file_session import OPERATIONS, FileSession
from boxwright.guest.server import Handler
from boxwright.guest.workload import Workload
from boxwright.linux.acting import acting_as
from boxwright.protocol import errors
from boxwright.protocol.codec import Message
from boxwright.protocol.errors import GuestError
from boxwright.protocol.logins import DescribeLogin, FileSessionOpen, HoldFileSession, LoginInfo

_PLAIN_SHELL = "/bin/sh"
_NOT_SHELLS = ("nologin", "false")  # Images give these to the very users that they run as.


def handlers(workload: Workload) -> dict[type[Message], Handler]:
    logins = _Logins(workload)
    return {
        DescribeLogin: logins.describe,
        HoldFileSession: logins.hold,
        **{kind: partial(logins.perform, operation) for kind, operation in OPERATIONS.items()},
    }


class _Logins:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._sessions: dict[str, FileSession] = {}

    def describe(self, request: DescribeLogin, _: Connection) -> LoginInfo:
        user = self._workload.user(request.user)
        name, shell = users.name_and_shell(user.uid)
        usable = os.path.isfile(shell) and os.path.basename(shell) not in _NOT_SHELLS
        return LoginInfo(name=name, shell=shell if usable else _PLAIN_SHELL, folder=self._folder_of(user))

    def hold(self, request: HoldFileSession, connection: Connection) -> Message:
        user = self._workload.user(request.user)
        session = self._sessions[request.session] = FileSession(user, self._folder_of(user))
        try:
            connection.send(FileSessionOpen())
            while True:
                connection.sleep()
        finally:
            del self._sessions[request.session]
            session.end()

    def perform(self, operation: Callable[..., Message], request: Any, connection: Connection) -> Message:
        if not (session := self._sessions.get(request.session)):
            raise GuestError(errors.INVALID, "the file session has ended")
        self._workload.enter()
        user, capabilities = session.user, self._workload.settings.security.capabilities
        with acting_as(user.uid, user.gid, user.groups, capabilities):
            return operation(session, request, connection)

    def _folder_of(self, user: users.User) -> str:
        return user.home if os.path.isdir(user.home) else self._workload.settings.working_dir
