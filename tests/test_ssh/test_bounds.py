"""What a client that has not logged in, or a guest that lies, can take from the gateway."""

import socket
from contextlib import ExitStack

import pytest
from asyncssh import SFTPAttrs

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.ssh.sftp import GuestFiles
from boxwright.protocol import logins
from boxwright.protocol.client import Chunk
from boxwright.protocol.frames import Kind
from tests.support.waiting import eventually
from tests.test_ssh.openssh import TIMEOUT, echoes


class LyingGuest:
    def __init__(self, endless):
        self._endless = endless

    async def call(self, request, content):
        return logins.Handle(number=1)

    async def batches(self, request):
        while True:
            yield [self._endless]

    def fault(self, what):
        return ApiError(Reason.GUEST_FAULT, what)


async def test_a_read_ends_where_it_was_asked_to():
    files = GuestFiles(None, LyingGuest(Chunk(Kind.DATA, memoryview(b"x" * 100))), "session")
    with pytest.raises(OSError, match="more of a file than was asked for"):
        await files.read(await files.open(b"file", 0, SFTPAttrs()), 0, 1000)


async def test_a_listing_cannot_lead_out_of_its_folder():
    attributes = logins.Attributes(size=0, mode=0, links=1, uid=0, gid=0, accessed=0, modified=0)
    files = GuestFiles(None, LyingGuest(logins.Entries(entries={"../../.profile": attributes})), "session")
    with pytest.raises(OSError, match="a name with a slash"):
        await anext(files.scandir(b"."))


def test_logins_under_way_are_limited_and_leave_sessions_alone(status, admin):
    host, port = status.listen_address.split(":")

    def is_greeted(stack):
        return stack.enter_context(socket.create_connection((host, int(port)), TIMEOUT)).recv(4) == b"SSH-"

    with ExitStack() as stack:
        with admin.session() as session, ExitStack() as idle:
            assert all(is_greeted(idle) for _ in range(limits.SSH_LOGINS_PER_ADDRESS))
            assert not is_greeted(idle)
            assert echoes(session)
        eventually(lambda: is_greeted(stack))
