import random

import pytest

from boxwright.guest.users import User, resolve
from boxwright.protocol.errors import GuestError

PASSWD = "# comment\nroot:x:0:0::/root:/bin/sh\r\nbroken\napp:x:1000:100::/home/app:/bin/sh\nodd:x:²:1::/:\n"
GROUP = "root:x:0:\nusers:x:100:\nwheel:x:10:root,app\nsnapp:x:11:snapp\n"


@pytest.mark.parametrize(
    ("wanted", "user"),
    [
        ("", User(0, 0, (0, 10), "/root")),
        ("app", User(1000, 100, (100, 10), "/home/app")),
        ("1000", User(1000, 100, (100, 10), "/home/app")),
        ("app:wheel", User(1000, 10, (10,), "/home/app")),
        ("4242", User(4242, 0, (0,), "/")),
        ("4242:7", User(4242, 7, (7,), "/")),
    ],
)
def test_users_resolve_as_in_a_container(wanted, user):
    assert resolve(wanted, PASSWD, GROUP) == user


def test_root_needs_no_entry():
    assert resolve("root", "", "") == User(0, 0, (0,), "/root")


# 4294967295 is -1 to the kernel, which would leave the process as root.
@pytest.mark.parametrize("wanted", ["nobody", "app:staff", "odd", "-1", "4294967295", "4294967296", "app:4294967295"])
def test_an_unknown_user_or_group_is_named(wanted):
    with pytest.raises(GuestError, match=wanted.split(":")[-1]):
        resolve(wanted, PASSWD, GROUP)


def test_any_files_give_valid_ids_or_a_clear_error():
    chance, pieces = random.Random(2), ["app", ":", ":", ":", "\n", "0", "7", "9" * 11, "-", ",", " ", "٣"]
    for _ in range(3000):
        passwd, group = ("app:x:" + "".join(chance.choices(pieces, k=14)) for _ in range(2))
        try:
            user = resolve(chance.choice(["app", "7", "app:app"]), passwd, group)
        except GuestError:
            continue
        assert all(0 <= id < 2**32 - 1 for id in (user.uid, user.gid, *user.groups))
