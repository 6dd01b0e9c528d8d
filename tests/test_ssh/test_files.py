import inspect
import os

import asyncssh
import pytest

from boxwright.gateway.ssh.sftp import GuestFiles
from boxwright.sdk import Client
from tests.support.waiting import eventually
from tests.test_ssh.openssh import Login


@pytest.mark.parametrize("protocol", [(), ("-O",)], ids=["sftp", "legacy"])
def test_scp_copies_a_tree_both_ways(alice, tmp_path, protocol):
    files = {"empty": b"", "in/big": os.urandom(1 << 20), "in/a b$é": b"x", os.fsdecode(b"\xff"): b"y"}
    (tmp_path / "tree/in").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / "tree" / name).write_bytes(content)
    (tmp_path / "tree/empty").chmod(0o750)
    os.utime(tmp_path / "tree/empty", (1e9, 1e9))

    there = f"box:{tmp_path.name}"
    alice.run("scp", *protocol, "-rp", tmp_path / "tree", there)
    alice.run("scp", *protocol, "-rp", there, tmp_path / "back")

    assert {name: (tmp_path / "back" / name).read_bytes() for name in files} == files
    assert alice.says(f"stat -c '%U %a %Y' {tmp_path.name}/empty") == "app 750 1000000000"
    assert b"No such file" in alice.run("scp", *protocol, "box:missing", tmp_path, code=1).stderr


def test_sftp_resumes_links_renames_and_removes(alice, tmp_path):
    (tmp_path / "half").write_text("01234")
    (tmp_path / "whole").write_text("0123456789")
    output = alice.sftp(
        *("mkdir work", "cd work", f"put -f {tmp_path}/half a", f"reput {tmp_path}/whole a", "chmod 640 a"),
        *("chgrp 2000 a", "ln -s a soft", "ln a hard", "rename hard moved", f"put {tmp_path}/half gone", "rm gone"),
        *("mkdir folder", "rmdir folder", "df", "pwd", "ls -l"),
    )
    assert "Remote working directory: /home/app/work" in output
    assert "-rw-r-----    2 1234     2000           10" in output
    assert alice.says("cd work; echo * $(readlink soft) $(cat moved)") == "a moved soft a 0123456789"


def test_sftp_has_only_the_rights_of_the_accounts_user(alice, admin, box, tmp_path):
    box.exec(
        "mkdir -p /vault/shut && cd /vault && echo secret | tee root crew shut/open && chmod 600 root"
        " && chgrp crew crew && chmod 640 crew && chmod 700 shut && ln -s /vault/root /home/app/bait"
    ).check()
    (mine := tmp_path / "mine").write_text("mine")
    forbidden = [
        *(f"get {path} {tmp_path}/taken" for path in ("/vault/root", "/vault/shut/open", "bait", "/proc/1/maps")),
        *(f"put {mine} {path}" for path in ("/vault/new", "/vault/crew", "bait")),
        *("rm /vault/root", "chmod 666 /vault/root", "chown 1234 /vault/root", "chown 0 /home/app"),
        *("rename /vault/root stolen", "mkdir /vault/made", "ln -s x /vault/link", "ls /vault/shut/"),
    ]
    answers = alice.sftp(*(f"-{line}" for line in forbidden), f"get /vault/crew {tmp_path}").split("sftp> ")
    assert answers[-1].count("Permission denied") >= len(forbidden) - 2  # sftp calls what it cannot stat not found.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["crew", "mine"]
    assert "open" not in answers[len(forbidden)]
    left = admin.says("cd /vault; echo * $(cat root crew) $(stat -c '%U %a' root) $(stat -c %U /home/app)")
    assert left == "crew root shut secret secret root 600 app"

    admin.sftp(f"get /vault/root {tmp_path}")  # The guest's threads are root again.
    assert (tmp_path / "root").read_text() == "secret\n"


async def test_the_files_of_a_lost_session_are_closed(connect_by_library, box):
    box.exec("cp /bin/true /tmp/program").check()
    async with connect_by_library() as connection:
        sftp = await connection.start_sftp_client()
        await sftp.open("/tmp/program", "r+b")
        assert "busy" in box.exec("/tmp/program").stderr
        connection.abort()
    eventually(lambda: box.exec("/tmp/program").exit_code == 0)


def test_no_inherited_operation_is_left_to_act_on_the_gateways_files():
    inherited = {name for name, _ in inspect.getmembers(asyncssh.SFTPServer, inspect.isfunction) if name[0] != "_"}
    harmless = {"convert_attrs", "format_longname", "reverse_map_path", "lock", "unlock"}
    assert inherited - vars(GuestFiles).keys() == harmless | {"open56"}  # That is of a version that is not offered.


def test_root_has_only_the_boxs_capabilities(cluster, api_key, status, space, key, tmp_path):
    with (
        Client(url=cluster.url, api_key=api_key) as client,
        client.boxes.create(name="meek", security={"capabilities": {"drop": ["ALL"]}}) as meek,
    ):
        meek.files.write("/tmp/private", "x", mode=0o600, user="1234")
        meek.ssh.configure([{"login": "admin", "authorized_keys": [key.public]}])
        answer = Login(status, f"admin+meek.{space}", key).sftp(f"get /tmp/private {tmp_path}", code=1)
        assert "Permission denied" in answer
        assert meek.files.read("/tmp/private")
