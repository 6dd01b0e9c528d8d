import hashlib
import io
import os
import tracemalloc
from pathlib import Path

import pytest

from boxwright.sdk import errors
from tests.support.waiting import eventually


def make_tree(root):
    (root / "sub/empty").mkdir(parents=True)
    (root / "run.sh").write_text("#!/bin/sh\n")
    (root / "run.sh").chmod(0o755)
    (root / "sub" / f"{'long é 🙂 ' * 12}\n").write_bytes(os.urandom(700))
    (root / "sub/link").symlink_to("../run.sh")
    return root


def snapshot(root):
    def describe(path):
        return os.readlink(path) if path.is_symlink() else (path.stat().st_mode, path.is_file() and path.read_bytes())

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def names(box, path):
    return [os.path.relpath(entry.path, path) for entry in box.files.list(path, depth=5)]


@pytest.mark.parametrize("size", [0, 20_000, 5 << 20])
def test_bytes_come_back_the_same(box, folder, size):
    data = os.urandom(size)
    box.files.write(f"{folder}/a/b", data)
    assert box.files.read(f"{folder}/a/b") == data
    assert box.files.read(f"{folder}/a/b", offset=5, length=9) == data[5:14]
    box.files.write(f"{folder}/c", io.BytesIO(data))
    assert b"".join(box.files.stream(f"{folder}/c")) == data


def test_everyday_operations(box, folder):
    odd = f"{folder}/a b&path=%2F#?+é"
    box.files.write(odd, "héllo", mode=0o600, user="user")
    found = box.files.stat(odd)
    assert (found.path, found.type, found.size, found.mode, found.uid) == (odd, "file", 6, 0o600, 1000)
    assert box.files.mkdir(f"{folder}/x/y").type == "folder"
    box.files.move(odd, f"{folder}/x/moved")
    assert names(box, folder) == ["x", "x/moved", "x/y"]
    assert box.files.read_text(f"{folder}/x/moved") == "héllo"
    with pytest.raises(errors.LimitError, match="download"):
        box.files.read(f"{folder}/x/moved", limit=5)
    with pytest.raises(errors.InvalidStateError):
        box.files.remove(folder)
    box.files.remove(folder, recursive=True)
    assert not box.files.exists(folder)
    with pytest.raises(errors.PathNotFoundError, match=folder) as raised:
        box.files.read(odd)
    assert (raised.value.code, raised.value.operation) == ("file_not_found", "readFile")


def test_a_file_larger_than_the_boxs_memory_moves_in_constant_memory(one_client, workspace, folder, tmp_path):
    box, source, copy = one_client.boxes.get(workspace.box), tmp_path / "source", tmp_path / "copy"
    with source.open("wb") as file:
        for position in range(0, box.info.memory_mib + 16, 8):
            file.seek(position << 20)
            file.write(os.urandom(4096))
    tracemalloc.start()
    box.files.upload(source, f"{folder}/large")
    box.files.download(f"{folder}/large", copy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    box.files.remove(f"{folder}/large")
    with source.open("rb") as first, copy.open("rb") as second:
        assert hashlib.file_digest(first, "sha1").digest() == hashlib.file_digest(second, "sha1").digest()
    copy.unlink()
    assert peak < 16 << 20


def test_an_aborted_upload_leaves_the_old_file(box, folder):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError("the local disk broke")
            return super().read(size)

    box.files.write(f"{folder}/file", "old")
    with pytest.raises(OSError, match="the local disk broke"):
        box.files.write(f"{folder}/file", Failing(bytes(3 << 20)))
    assert box.files.read(f"{folder}/file") == b"old"
    eventually(lambda: names(box, folder) == ["file"])


def test_a_refused_upload_says_why_without_sending_it_all(box):
    class Endless(io.RawIOBase):
        def read(self, size):
            return bytes(size)

    with pytest.raises(errors.InvalidArgumentError, match="no-such-user"):
        box.files.write("/tmp/never", Endless(), user="no-such-user")
    assert box.exec(["true"]).exit_code == 0


def test_a_tree_comes_back_the_same(box, folder, tmp_path):
    source, reports = make_tree(tmp_path / "source"), []
    copied = box.files.upload(source, folder, progress=lambda *report: reports.append(report))
    assert (copied.files, copied.size, copied.skipped) == (2, 710, [])
    assert reports[-1][0] == reports[-1][1] > 710
    assert box.files.download(folder, tmp_path / "copy") == copied
    assert snapshot(tmp_path / "copy") == snapshot(source)


def test_copies_are_placed_as_by_cp(box, folder, tmp_path):
    (source := tmp_path / "app").mkdir()
    (source / "f").write_text("x")
    box.files.upload(source, f"{folder}/new")
    box.files.upload(source, f"{folder}/new")
    box.files.upload(source, f"{folder}/slash/")
    box.files.upload(source, f"{folder}/slash", include_parent=False)
    box.files.upload(f"{source}/.", folder)
    box.files.upload(source / "f", f"{folder}/g")
    box.files.upload(source / "f", f"{folder}/h/")
    files = ["f", "g", "h/f", "new/app/f", "new/f", "slash/app/f", "slash/f"]
    assert [name for name in sorted(names(box, folder)) if name[-1] in "fg"] == files

    out = tmp_path / "out"
    box.files.download(f"{folder}/h", out)
    box.files.download(f"{folder}/h", out)
    box.files.download(f"{folder}/new", out, include_parent=False)
    box.files.download(f"{folder}/g", out)
    box.files.download(f"{folder}/g", out / "renamed")
    box.files.download(f"{folder}/g", f"{out}/slash/")
    found = sorted(str(path.relative_to(out)) for path in out.rglob("*") if path.is_file())
    assert found == ["app/f", "f", "g", "h/f", "renamed", "slash/g"]


def test_without_overwrite_nothing_is_replaced(box, folder, tmp_path):
    (local := tmp_path / "f").write_text("local")
    box.files.write(f"{folder}/f", "remote")
    with pytest.raises(errors.AlreadyExistsError):
        box.files.upload(local, folder, overwrite=False)
    for source in (f"{folder}/f", f"{folder}/."):
        with pytest.raises(FileExistsError):
            box.files.download(source, tmp_path, overwrite=False)
    assert (local.read_text(), box.files.read_text(f"{folder}/f")) == ("local", "remote")


def test_links_are_followed_only_on_request(box, folder, tmp_path):
    source = make_tree(tmp_path / "source")
    box.files.upload(source, f"{folder}/in", follow_symlinks=True)
    assert box.files.stat(f"{folder}/in/sub/link").type == "file"

    box.exec(f"mkdir {folder}/out && ln -s /etc/passwd {folder}/out/users").check()
    assert box.files.download(f"{folder}/out", tmp_path / "plain").skipped == ["users"]
    assert os.listdir(tmp_path / "plain") == []
    box.files.download(f"{folder}/out", tmp_path / "followed", follow_symlinks=True)
    assert (tmp_path / "followed/users").read_bytes() == box.files.read("/etc/passwd")

    (source / "loop").symlink_to(".")
    with pytest.raises(OSError, match="leads back"):
        box.files.upload(source, f"{folder}/loop", follow_symlinks=True)


def test_a_missing_source_changes_nothing(box, folder, tmp_path):
    with pytest.raises(FileNotFoundError):
        box.files.upload(Path("/no/such/thing"), folder)
    with pytest.raises(errors.PathNotFoundError):
        box.files.download(folder, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_rename_is_one_event(box, folder):
    box.files.write(f"{folder}/deep/a", "x")
    with box.files.watch(folder, recursive=True) as events:
        box.files.move(f"{folder}/deep/a", f"{folder}/b")
        box.files.remove(f"{folder}/b")
        seen = [(event.kind, event.old_path, event.path) for event in (next(events), next(events))]
    assert seen == [("renamed", f"{folder}/deep/a", f"{folder}/b"), ("removed", None, f"{folder}/b")]


def test_a_private_folder_stays_private(box, folder, tmp_path):
    box.files.mkdir(f"{folder}/keys", mode=0o700)
    box.files.download(f"{folder}/keys", tmp_path)
    box.files.download(f"{folder}/keys", tmp_path / "renamed")
    assert {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {"keys": 0o700, "renamed": 0o700}


def test_a_file_that_is_open_as_text_is_refused(box):
    with open(__file__) as text, pytest.raises(errors.InvalidArgumentError, match="'rb'"):
        box.files.write("/tmp/text", text)
