"""Volumes in boxes, through the SDK and the command line."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from boxwright.sdk import Client, errors
from tests.support.boxes import BoxHandle, condition
from tests.support.s3 import ACCESS_KEY_ID, ADDRESS, SECRET_ACCESS_KEY
from tests.support.waiting import eventually

NODE = "node-1"  # Of every disk, so that each template is built once.
HOLD_OPEN = """
    exec 3>> {}/held; echo one >&3; touch /tmp/ready
    until [ -e /tmp/go ]; do sleep 0.1; done
    echo $(hostname) >&3; exec 3>&-; touch /tmp/done
"""


def run(box, script, **options):
    return box.exec(script, **options).check().stdout.strip()


def hold_open(box, folder):
    """Starts a process that has a file open there, and writes its box's name into it when `finish` is called."""
    box.exec(HOLD_OPEN.format(folder), background=True)
    eventually(lambda: box.files.exists("/tmp/ready"))


def finish(box):
    run(box, "touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.1; done")


def tiny_wheel():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
        wheel.writestr("tool.py", "def main(): print('tool ran')")
        wheel.writestr("tool-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tool\nVersion: 1")
        wheel.writestr("tool-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tool-1.dist-info/entry_points.txt", "[console_scripts]\ntool = tool:main")
        wheel.writestr("tool-1.dist-info/RECORD", "")
    return content.getvalue()


def test_a_disk_has_one_writer_outlives_it_and_grows(cluster, namespace, client):
    disk = client.volumes.create("data", disk="64Mi", node_name=NODE)
    first = client.boxes.create("first", volumes={"/data": disk})
    assert run(first, "ls -A /data; echo by-first > /data/file; cat /data/file", user="user") == "by-first"
    assert "No space" in first.exec("fallocate -l 80M /data/fill").stderr
    run(first, "rm /data/fill")
    second = BoxHandle(cluster, namespace, volumes=[{"name": "data", "mountPath": "/mnt/deep/data"}])
    assert "the box first writes" in condition(second.wait(reason="VolumeInUse"))["message"]
    with pytest.raises(errors.InvalidStateError, match="the box first has the disk"):
        disk.files.read("file")

    hold_open(first, "/data")
    first.pause()
    for attempt in (first.fork, first.snapshot):
        with pytest.raises(errors.BoxwrightError, match="writes the disk volume data"):
            attempt()
    cluster.kill(NODE)
    cluster.start(NODE)
    second.edit(reloadToken="so that the new agent answers")
    second.wait(reason="VolumeInUse")
    first.resume()
    finish(first)

    disk.update(disk="128Mi")
    run(first, "echo never-synced > /data/last")
    first.delete()
    script = "cd /mnt/deep/data; cat file held last; fallocate -l 80M fill"
    assert second.output(script).split() == ["by-first", "one", "first", "never-synced"]
    eventually(lambda: disk.refresh().details.capacity == 128 << 20)

    disk.delete(wait=0)
    in_use = eventually(lambda: (ready := disk.refresh().details.condition("Ready")).reason == "InUse" and ready)
    assert second.name in in_use.message
    second.delete()
    eventually(lambda: cluster.get("volumes", "data", namespace) is None)


def test_readers_share_a_disk_whose_writer_died_and_cannot_write_it(cluster, namespace, client):
    disk = client.volumes.create("data", disk="64Mi", node_name=NODE)
    writer = BoxHandle(cluster, namespace, volumes=[{"name": "data", "mountPath": "/data"}])
    writer.output("echo synced > /data/file; sync /data/file")
    os.kill(writer.vmm_pid(), 9)
    writer.wait(reason="VmDied")

    reader = client.boxes.create(volumes={"/data": "data:ro"}, security={"privileged": True})
    (twin,) = reader.fork(1)
    assert run(reader, "cat /data/file") == run(twin, "cat /data/file") == "synced"
    assert run(reader, "cat /sys/block/vdb/ro") == "1"
    assert reader.exec("mount -o remount,rw /data; touch /data/new").exit_code

    saved = reader.snapshot()
    for box in (reader, twin):
        box.delete()
    disk.files.write("file", "changed")
    with pytest.raises(errors.BoxwrightError, match="the Volume data has changed since it was saved"):
        client.boxes.create(snapshot_ref=saved.name)


def test_a_deleted_volume_gets_its_data_back_unless_it_was_purged(cluster, namespace, client, tmp_path):
    def folder(volume):
        return cluster.state_dir(NODE) / "volumes" / volume.refresh().details.data_id

    first = client.volumes.create("kept", disk="64Mi", node_name=NODE)
    first.files.write("notes/a.txt", "written with no box")
    assert b"written with no box" in (folder(first) / "disk").read_bytes()  # While its helper still runs.
    first.delete()
    again = client.volumes.create("kept", disk="64Mi")
    assert again.info.details.node_name == NODE
    assert again.files.read_text("/notes/a.txt") == "written with no box"
    again.files.download("/", tmp_path)
    assert (tmp_path / "notes/a.txt").read_text() == "written with no box"
    data = folder(again)
    again.delete(purge=True)
    assert not data.exists()
    assert client.volumes.create("kept", disk="64Mi").info.details.node_name is None


def test_git_and_pip_work_in_a_directory_and_another_box_sees_it(client):
    shared = client.volumes.create("shared")
    one = client.boxes.create("one", volumes={"/shared": shared}, user="user", working_dir="/shared/work")
    two = client.boxes.create("two", volumes={"/view": "shared:ro"})
    one.files.write(wheel := "/tmp/tool-1-py3-none-any.whl", tiny_wheel())
    run(one, f"pip install -q --no-index --no-compile --disable-pip-version-check --target lib {wheel}")
    git = "git init -q --template= && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first"
    run(one, f"{git} && git repack -adq && git clone -q --template= . ../clone && git -C ../clone fsck")
    assert run(one, "git status --porcelain") == ""
    assert run(two, "PYTHONPATH=/view/clone/lib /view/clone/lib/bin/tool") == "tool ran"
    for text in ("first", "again"):
        run(one, f"echo {text} > news")
        assert run(two, "cat /view/work/news") == text


def test_a_file_of_a_directory_stays_open_through_a_pause_and_a_fork(client):
    shared = client.volumes.create("shared")
    shared.files.write("owned", "", user="1000:1000")
    one = client.boxes.create("one", volumes={"/shared": shared})
    assert run(one, "stat -c %u:%g /shared/owned") == "1000:1000"
    hold_open(one, "/shared")
    one.pause()
    one.resume()
    (child,) = one.fork(1)
    finish(one)
    assert shared.files.read_text("held") == "one\none\n"
    run(child, "cat /shared/held")
    finish(child)
    assert shared.files.read_text("held").split() == ["one", "one", child.name]

    run(one, "ln -s /etc/passwd /shared/link")
    with pytest.raises(errors.PathNotFoundError):
        shared.files.read("link")


def test_a_host_path_must_be_under_a_root_and_reached_by_no_link(cluster, namespace, client, tmp_path):
    (allowed := cluster.host_roots / namespace).mkdir(parents=True)
    (allowed / "file").write_text("of the node")
    for path in (tmp_path, cluster.host_roots / "another-namespace", f"{allowed}-more"):
        with pytest.raises(errors.InvalidArgumentError, match="hostRoots"):
            client.volumes.create(directory={"host_path": str(path)})
    volume = client.volumes.create(directory={"host_path": str(allowed)})
    with client.boxes.create(volumes={"/host": volume}) as box:
        assert run(box, f"cat /host/file; ln -s {tmp_path} /host/link") == "of the node"
    linked = client.volumes.create(directory={"host_path": str(allowed / "link")})
    with pytest.raises(errors.BoxwrightError, match="reached by no link"):
        client.boxes.create(volumes={"/host": linked})
    volume.delete(purge=True)
    assert (allowed / "file").exists()


def test_s3_keys_need_an_opt_in_and_stay_outside_the_box(cluster, namespace, client, s3):
    bucket = s3.new_bucket()
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_ACCESS_KEY}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": keys}
    cluster.apply(secret, namespace)
    client.volumes.create("s3", s3={"bucket": bucket, "endpoint": s3.endpoint, "secret_ref": "keys", "prefix": "p"})
    closed = {"network": {"egress": {"mode": "None"}}}
    handle = BoxHandle(cluster, namespace, volumes=[{"name": "s3", "mountPath": "/s3"}], **closed)
    assert f"boxwright.dev/hosts={ADDRESS}:{s3.port}" in condition(handle.wait(reason="SecretNotAllowed"))["message"]
    secret["metadata"]["annotations"] = {"boxwright.dev/hosts": ADDRESS}
    cluster.apply(secret, namespace)
    handle.edit(restartToken="now")
    node = handle.wait()["nodeName"]

    box = client.boxes.get(handle.name)
    hold_open(box, "/s3")
    box.pause()
    memory = list((cluster.state_dir(node) / "boxes" / handle.uid / "saved").glob("memory*"))
    found = {
        text: subprocess.run(["grep", "-qF", text, *memory]).returncode for text in ("/s3/held", SECRET_ACCESS_KEY)
    }
    assert found == {"/s3/held": 0, SECRET_ACCESS_KEY: 1}
    box.resume()
    finish(box)
    run(box, "truncate -s 17M /s3/large && echo end >> /s3/large")
    box.stop()
    store = s3.store(bucket, "p")
    assert bytes(store.get("held").bytes()) == f"one\n{box.name}\n".encode()
    assert store.head("large")["size"] == (17 << 20) + 4
    assert SECRET_ACCESS_KEY not in cluster.log(node) + cluster.log("operator")

    inline = {"access_key_id": ACCESS_KEY_ID, "secret_access_key": SECRET_ACCESS_KEY}
    whole = client.volumes.create(s3={"bucket": bucket, "endpoint": s3.endpoint}, keys=inline)
    with client.boxes.create(volumes={"/s3": whole}, **closed) as other:
        other.files.write("/s3/p/by-another", "text")
    assert bytes(store.get("by-another").bytes()) == b"text"


def test_the_command_line(cluster, namespace, tmp_path):
    environment = os.environ | {"BOXWRIGHT_URL": cluster.url, "BOXWRIGHT_API_KEY": cluster.new_api_key(namespace)}

    def cli(*words, input=""):
        command = [Path(sys.executable).with_name("boxwright"), *words]
        done = subprocess.run(command, env=environment, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert cli("volume", "create", "work", "--node", NODE) == "work\n"
    cli("volume", "cp", "-", "work:in/a", input="text")
    cli("run", "--rm", "-v", "work:/w", "base", "--", "cp", "/w/in/a", "/w/in/b")
    cli("volume", "cp", "work:in", str(tmp_path))
    assert (tmp_path / "in/b").read_text() == "text"
    assert [each["path"] for each in json.loads(cli("volume", "files", "work", "in", "-o", "json"))] == [
        "/in/a",
        "/in/b",
    ]
    assert cli("volume", "ls").splitlines()[1].split()[:4] == ["work", "directory", "-", NODE]
    cli("volume", "rm", "--purge", "work")
    assert json.loads(cli("volume", "ls", "-o", "json")) == []


def test_a_volumes_files_take_a_right_of_their_own(cluster, namespace, client):
    client.volumes.create("guarded")
    rules = [{"apiGroups": ["boxwright.dev"], "resources": ["volumes"], "verbs": ["get"]}]
    with Client(
        url=cluster.url, api_key=cluster.new_api_key(namespace, cluster.new_account(namespace, rules))
    ) as viewer:
        files = viewer.volumes.get("guarded").files
        with pytest.raises(errors.PermissionDeniedError, match="get volumes/files"):
            files.list()
        with pytest.raises(errors.PermissionDeniedError, match="update volumes/files"):
            files.write("a", "b")
    with pytest.raises(errors.VolumeNotFoundError):
        client.boxes.create(volumes={"/data": "missing"})
    assert client.boxes.list() == []
