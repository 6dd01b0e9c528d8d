"""Making folders on a user's behalf."""

import errno
import os

from boxwright.guest.users import User


def make_folders(path: str, owner: User) -> None:
    """Like `mkdir -p`. The folders that are new belong to `owner`."""
    if os.path.isdir(path):
        return
    make_folders(os.path.dirname(path.rstrip("/")), owner)
    try:
        os.mkdir(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None
    else:
        os.chown(path, owner.uid, owner.gid, follow_symlinks=False)
