"""Two node agents and a real bucket. A new box lands on node-1, which has the template."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from boxwright.crds.node_link import DialGuest, Opened, as_line
from boxwright.registry.manifests import HOST_ARCHITECTURE
from boxwright.sdk import Client
from boxwright.sdk.errors import AlreadyExistsError, BoxFailedError, InvalidArgumentError, WaitTimeoutError
from tests.support.boxes import BoxHandle, condition, pids_of, sh
from tests.support.images import Image, busybox, write_layout
from tests.support.s3 import ACCESS_KEY_ID, SECRET_ACCESS_KEY
from tests.support.waiting import eventually
from tests.support.whole_cluster import whole_cluster
from tests.test_bucket.conftest import SAMPLES

ENCRYPTION_KEY = "not-so-random-but-long-enough-for-a-test"
MARK = "echo kept >/dev/shm/mark; echo written >>/file"  # Only a box whose memory was kept has the mark.
LOOK = "cat /file; cat /dev/shm/mark 2>/dev/null || echo fresh"
WHOLE = "written\nkept"
CPUS = 4


def set_secret(cluster, secret_access_key=SECRET_ACCESS_KEY):
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY_ID, "AWS_SECRET_ACCESS_KEY": secret_access_key}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "boxwright-bucket"}}
    cluster.apply(secret | {"stringData": keys | {"ENCRYPTION_KEY": ENCRYPTION_KEY}}, "boxwright-system")


@pytest.fixture(scope="module")
def cluster(s3, saves_bucket, tmp_path_factory):
    layout = write_layout(tmp_path_factory.mktemp("layout"), Image([busybox()]))
    settings = {
        "bucket": {"name": saves_bucket, "endpoint": s3.endpoint},
        "operator": {"nodeGraceSeconds": 1},
        "node": {"budget": {"cpus": CPUS, "disk": "200Gi"}, "idleVmms": 0},
        "layouts": {"layouts.test/small": str(layout.folder)},
    }
    with whole_cluster(nodes=2, settings=settings) as started:
        set_secret(started)
        yield started
        for name in ("operator", "gateway", *started.nodes):
            log = started.log(name)
            assert not any(word in log for word in ("Traceback", ENCRYPTION_KEY, SECRET_ACCESS_KEY)), log


@pytest.fixture
def client(cluster, namespace):
    with Client(kubeconfig=cluster.kubeconfig, namespace=namespace) as connected:
        yield connected
        for node in cluster.nodes:
            cordon(cluster, node, False)
        for box in connected.boxes.list():
            box.delete()
        eventually(lambda: not connected.boxes.list())


@pytest.fixture
def create(cluster, namespace, client):
    def create(name, **spec):
        box = BoxHandle(cluster, namespace, name, image="layouts.test/small:latest", execs=[sh("mark", MARK)], **spec)
        assert (box.result("mark")["exitCode"], box.node) == (0, "node-1")
        return box

    return create


@pytest.fixture
def objects(s3, saves_bucket, namespace):
    return lambda: [
        found["path"] for found in s3.store(saves_bucket).list().collect() if f"/{namespace}/" in found["path"]
    ]


def cordon(cluster, node, is_closed=True):
    headers = {"Content-Type": "application/merge-patch+json"}
    patch = {"spec": {"unschedulable": is_closed}}
    cluster.api.http.patch(f"/api/v1/nodes/{node}", json=patch, headers=headers).raise_for_status()


def until(box, part, field, value):
    return eventually(lambda: (found := box.get()["status"].get(part, {})).get(field) == value and found)


def stored(client, name):
    return eventually(lambda: (storage := client.snapshots.get(name).details.storage) and storage.place == "Bucket")


def cli(cluster, namespace, *arguments):
    command = [sys.executable, "-c", "from boxwright.cli.main import main; main()", *map(str, arguments)]
    options = ["--kubeconfig", str(cluster.kubeconfig), "--namespace", namespace]
    return subprocess.run([*command, *options], capture_output=True, text=True, check=True).stdout.strip()


def test_a_drain_moves_boxes_whole_or_leaves_them_running(cluster, namespace, client, create):
    running, paused, stopped = create("running"), create("paused"), create("stopped")
    tolerant = create("tolerant", tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}])
    paused.edit(state="Paused")
    stopped.edit(state="Stopped")
    unborn = BoxHandle(cluster, namespace, "unborn", image="layouts.test/small:latest", state="Stopped")
    waiter = running.append("until [ -e /go ]; do sleep 0.2; done; echo once >>/runs; cat /runs")
    for box in (paused, stopped):
        until(box, "storage", "place", "Bucket")
    pid, generation = running.vmm_pid(), running.get()["metadata"]["generation"]

    cordon(cluster, "node-2")
    with pytest.raises(WaitTimeoutError, match="node-1 still holds 5"):
        client.nodes.drain("node-1", wait=0)
    assert "node-2 is cordoned" in until(running, "move", "reason", "NodeCordoned")["message"]
    set_secret(cluster, "wrong")
    cordon(cluster, "node-2", False)
    assert "the bucket answers" in until(running, "storage", "place", "Node")["message"]
    assert running.vmm_pid() == pid

    handle = client.boxes.get("running")
    stream = handle.exec("echo before; until [ -e /go ]; do sleep 0.2; done; echo after", background=True)
    set_secret(cluster)
    until(running, "move", "count", 1)
    assert handle.exec(f"touch /go; {LOOK}").stdout.strip() == WHOLE
    assert (stream.wait().stdout, running.result(waiter)["stdout"]) == ("before\nafter\n", "once\n")
    assert running.get()["metadata"]["generation"] == generation
    assert (tolerant.node, tolerant.output(LOOK)) == ("node-1", WHOLE)
    tolerant.delete()
    assert cli(cluster, namespace, "drain", "node-1") == "node-1"
    eventually(lambda: not any((cluster.state_dir("node-1") / "boxes").iterdir()))
    for box, reason in ((paused, "Paused"), (stopped, "Stopped"), (unborn, "Stopped")):
        assert box.wait(reason=reason)["nodeName"] == "node-2"
    stopped.edit(state="Running")
    assert stopped.output(LOOK) == "written\nfresh"

    # And back, with a bucket that refuses by the time that it wakes and pauses.
    cordon(cluster, "node-1", False)
    for box in (running, stopped, unborn):
        box.delete()
    client.nodes.drain("node-2")
    assert paused.wait(reason="Paused")["nodeName"] == "node-1"
    set_secret(cluster, "wrong")
    paused.edit(state="Running")
    assert paused.output(LOOK) == WHOLE
    paused.edit(state="Paused")
    paused.wait(reason="Paused")
    eventually(lambda: "the bucket answers" in paused.get()["status"]["storage"].get("message", ""))
    set_secret(cluster)
    until(paused, "storage", "place", "Bucket")

    # A node that comes back with an empty disk gets it from the bucket too.
    cluster.stop("node-1")
    for folder in ("boxes", "shelf"):
        shutil.rmtree(cluster.state_dir("node-1") / folder)
    cluster.start("node-1")
    paused.edit(state="Running")
    assert paused.output(LOOK) == WHOLE


def test_what_is_damaged_on_the_node_comes_back_from_the_bucket(cluster, namespace, client, create):
    def damage(path):
        with path.open("r+b") as file:
            file.write(b"damage")

    box, state = create("damaged"), cluster.state_dir("node-1")
    client.snapshots.create("damaged", "saved")
    stored(client, "saved")
    folder = state / "snapshots" / cluster.get("snapshots", "saved", namespace)["metadata"]["uid"]
    damage(folder / "disk")
    copy = BoxHandle(cluster, namespace, "copy", snapshotRef={"name": "saved"})
    assert (copy.output(LOOK), copy.node) == (WHOLE, "node-1")
    client.snapshots.delete("saved")

    for rest, harm, file, left in (
        ("Paused", damage, "saved/disk", WHOLE),
        ("Stopped", os.unlink, "disk", "written\nfresh"),
    ):
        box.edit(state=rest)
        box.wait(reason=rest)
        until(box, "storage", "place", "Bucket")
        harm(state / "boxes" / box.uid / file)
        box.edit(state="Running")
        assert box.output(LOOK) == left


def test_a_box_with_no_room_to_wake_moves_unnoticed(cluster, client, create):
    dozing = create("dozing", lifecycle={"idleTimeout": "1s"})
    until(dozing, "storage", "place", "Bucket")
    for number in range(CPUS):
        create(f"filler-{number}")
    assert client.boxes.get("dozing").exec(LOOK).stdout.strip() == WHOLE
    assert dozing.node == "node-2"


def test_a_lost_node_gives_up_what_is_in_the_bucket_and_runs_nothing_twice(cluster, namespace, client, create, objects):
    running, doomed = create("running"), create("doomed")
    dozing = create("dozing", lifecycle={"idleTimeout": "2s"})
    client.snapshots.create("running", "moment")
    stored(client, "moment")
    until(dozing, "storage", "place", "Bucket")
    eventually(lambda: doomed.get()["metadata"].get("finalizers"))
    doomed_user = os.stat(f"/proc/{doomed.vmm_pid()}").st_uid
    lease = "/apis/coordination.k8s.io/v1/namespaces/boxwright-system/leases/node-node-1"
    on_node_2 = {"nodeSelector": {"kubernetes.io/hostname": "node-2"}}

    # It hears nothing and says nothing, and will go on from what it last knew.
    os.kill(agent := cluster.pid("node-1"), signal.SIGSTOP)
    try:
        cluster.api.http.delete(lease)
        assert "only on that node" in condition(running.wait(reason="NodeLost"))["message"]
        with pytest.raises(BoxFailedError, match="node-1 is lost"):
            client.boxes.get("running").exec("true")
        until(dozing, "move", "count", 1)
        assert client.boxes.get("dozing").exec(LOOK).stdout.strip() == WHOLE

        doomed.delete()
        eventually(lambda: "doomed" not in [box.name for box in client.boxes.list()])
        namesake = BoxHandle(cluster, namespace, "doomed", snapshotRef={"name": "moment"}, **on_node_2)
        assert namesake.output(f"{LOOK}; rm /file") == WHOLE
        eventually(lambda: client.snapshots.get("moment").details.node_name == "node-2")

        late_dial = dial(cluster, "node-1", dozing.uid)
    finally:
        os.kill(agent, signal.SIGCONT)
    with late_dial:
        assert Opened.model_validate_json(late_dial.recv(4096)).refusal
    eventually(lambda: cluster.api.get(lease))  # Until then the node counts as lost, whatever it reports.
    running.wait(reason="Running")
    assert running.output(f"{LOOK}; rm /file") == WHOLE
    eventually(lambda: [path.name for path in (cluster.state_dir("node-1") / "boxes").iterdir()] == [running.uid])
    assert not pids_of(doomed_user)

    # By now the snapshot is on the other node.
    eventually(lambda: not any((cluster.state_dir("node-1") / "snapshots").iterdir()))
    client.boxes.get("running").rollback("moment")
    assert running.output(LOOK) == WHOLE

    assert objects()
    client.snapshots.delete("moment")
    dozing.delete()
    eventually(lambda: not objects())


def dial(cluster, node, uid):
    """As a gateway that has not heard of the move."""
    (path,) = cluster.home.root.rglob(f"{node}.sock")
    link, folder = socket.socket(socket.AF_UNIX), os.open(path.parent, os.O_PATH)
    link.connect(f"/proc/self/fd/{folder}/{path.name}")
    os.close(folder)
    link.sendall(as_line(DialGuest(uid=uid)))
    return link


def test_a_snapshot_goes_through_a_file(cluster, namespace, client, create, tmp_path):
    create("source", env=[{"name": "PLAIN", "value": "inherited"}])
    client.snapshots.create("source", "original")
    cli(cluster, namespace, "snapshot", "export", "original", file := tmp_path / "file")
    assert file.stat().st_mode & 0o777 == 0o600
    assert cli(cluster, namespace, "snapshot", "import", file, "imported", "--node", "node-2") == "imported"
    imported = client.snapshots.get("imported")
    assert (imported.box, imported.memory, imported.details.node_name) == (None, True, "node-2")
    copy = BoxHandle(cluster, namespace, snapshotRef={"name": "imported"})
    assert copy.output(f"{LOOK}; echo $PLAIN") == f"{WHOLE}\ninherited"
    assert copy.get()["status"]["image"]["repository"].startswith(f"loaded.boxwright.local/{namespace}/")

    with pytest.raises(AlreadyExistsError):
        client.snapshots.import_file(file, "imported")
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(InvalidArgumentError, match="cannot be imported: it ends too soon"):
        client.snapshots.import_file(file, "cut", node="node-2")
    assert {each.name for each in client.snapshots.list()} == {"original", "imported"}
    assert not list((cluster.state_dir("node-2") / "snapshots").glob(f".{namespace}*"))


@pytest.mark.skipif(HOST_ARCHITECTURE != "amd64", reason="the sample is for amd64")
def test_the_stored_sample_boots(client):
    """Every release must open it, so it must never be made anew."""
    client.snapshots.import_file(SAMPLES / "snapshot-1.boxwright", "sample")
    box = client.boxes.create(snapshot="sample")
    assert (box.files.read_text("/from-image"), box.files.read_text("/from-disk")) == ("image\n", "disk\n")
