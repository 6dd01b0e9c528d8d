"""Finding a VM's last whole memory file again. Unlike its use, this needs no soft-dirty marks."""

import os
import subprocess

import pytest

from boxwright.node.vmm.baseline import Baseline


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "memory").write_bytes(b"pages")
    return file


@pytest.fixture
def baseline(file, monkeypatch):
    if subprocess.check_output(["stat", "--file-system", "--format=%T", file]) == b"overlayfs\n":
        pytest.skip("the temporary folder has no file handles")
    monkeypatch.setattr("boxwright.node.vmm.baseline._MERGED_PAGES", file.with_name("merged"))
    (baseline := Baseline()).complete(file)
    return baseline


def test_it_follows_a_rename(baseline, file, tmp_path):
    moved = file.rename(tmp_path / "moved")
    assert baseline.link(tmp_path / "base")
    assert (tmp_path / "base").samefile(moved)


def test_a_file_that_was_deleted_is_not_used_even_while_it_is_open(baseline, file, tmp_path):
    with file.open("rb"):
        file.unlink()
        assert not baseline.link(tmp_path / "base")
    file.write_bytes(b"other")
    assert not baseline.link(tmp_path / "base")


def test_a_file_that_was_written_to_is_not_used(baseline, file, tmp_path):
    os.utime(file, ns=(0, file.stat().st_mtime_ns + 1))
    assert not baseline.link(tmp_path / "base")


def test_it_is_not_used_while_the_host_merges_pages(baseline, tmp_path):
    (tmp_path / "merged").write_text("1\n")
    assert not baseline.link(tmp_path / "base")
