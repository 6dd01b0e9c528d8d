"""What a login to a box needs: the user's shell, and files with that user's rights alone."""

from typing import ClassVar, Literal

from boxwright.protocol.codec import Message, Request
from boxwright.protocol.messages import Done

MOST_OPEN_FILES = 256  # in one file session
LONGEST_READ = 4 << 20


class LoginInfo(Message):
    name: str
    shell: str
    folder: str  # The user's home, or the box's working folder if that does not exist.


class DescribeLogin(Request[LoginInfo]):
    user: str | None


class FileSessionOpen(Message):
    pass


class HoldFileSession(Request[Done]):
    """Send FileSessionOpen. When the host hangs up, the session ends and its files are closed.

    Each request that names the session acts as its user, and counts a relative path from that user's login folder.
    """

    session: str
    user: str | None


class Handle(Message):
    number: int


class OpenHandle(Request[Handle]):
    session: str
    path: str
    flags: list[Literal["read", "write", "append", "create", "truncate", "exclusive"]]
    mode: int


class ReadHandle(Request[Done]):
    """Send DATA frames, which are short of `length` only at the file's end."""

    session: str
    handle: int
    offset: int
    length: int


class WriteHandle(Request[Done]):
    has_content: ClassVar[bool] = True
    session: str
    handle: int
    offset: int


class SyncHandle(Request[Done]):
    session: str
    handle: int


class CloseHandle(Request[Done]):
    session: str
    handle: int


class Subject(Message):
    """An open file, or else a path."""

    handle: int | None = None
    path: str = ""
    follow_links: bool = True


class Attributes(Message):
    size: int
    mode: int  # With the bits of its type.
    links: int
    uid: int
    gid: int
    accessed: int
    modified: int


class GetAttributes(Request[Attributes]):
    session: str
    subject: Subject


class SetAttributes(Request[Done]):
    session: str
    subject: Subject
    size: int | None
    mode: int | None
    owner: list[int] | None  # The user and the group.
    times: list[int] | None  # Of access and of modification.


class Space(Message):
    figures: list[int]  # Those of statvfs, in their order.


class GetSpace(Request[Space]):
    session: str
    subject: Subject


class Entries(Message):
    entries: dict[str, Attributes]


class ListEntries(Request[Done]):
    """Send any number of Entries."""

    session: str
    path: str


class Resolved(Message):
    path: str


class Resolve(Request[Resolved]):
    """The whole path with no link left in it, or only what one link holds."""

    session: str
    path: str
    one_link: bool


class AddFolder(Request[Done]):
    session: str
    path: str
    mode: int


class AddName(Request[Done]):
    """Give what is at `source` the name `path`. Only `replace` may take a name that is in use."""

    session: str
    source: str
    path: str
    how: Literal["move", "replace", "link", "symlink"]


class RemoveName(Request[Done]):
    session: str
    path: str
    folder: bool
