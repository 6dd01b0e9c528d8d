import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from boxwright.sdk import Client, errors
from tests.support.boxes import condition, jail_of, vmm_pid
from tests.support.waiting import eventually
from tests.test_ssh.test_cli import ISOLATED
from tests.test_state.conftest import PLACE, marks, reason


def folder_of(cluster, box):
    return cluster.state_dir("node-1") / "boxes" / box.info.uid


def vmm_of(cluster, box):
    return vmm_pid(folder_of(cluster, box))


@pytest.fixture(scope="module")
def frozen(cluster):
    """A box whose VM does not answer. The other tests run while its node waits for that to be certain."""
    with cluster.fresh_namespace() as name, Client(url=cluster.url, api_key=cluster.new_api_key(name)) as client:
        box = client.boxes.create(wait=3000, **PLACE)
        os.kill(vmm_of(cluster, box), signal.SIGSTOP)
        yield box


def test_an_agent_comes_back_to_running_paused_dozing_and_unresponsive_boxes(cluster, create, frozen):
    running, paused, dozing = create(), create(), create()
    paused.pause()
    dozing.update(idle_timeout="1s")
    eventually(lambda: reason(dozing) == "Idle")

    cluster.kill("node-1")
    cluster.start("node-1")
    os.kill(vmm_of(cluster, frozen), signal.SIGSTOP)  # The new agent took it for one that a full disk had frozen.

    paused.resume()
    for box in (running, paused, dozing):
        assert marks(box) == ["first", "first"]
        box.update(network={"egress": {"mode": "AllowList", "allow": ["a.test"]}})
        box.exec(["getent", "hosts", "b.test"])  # Only a relay that works can have refused it.
    for box in (running, paused, dozing):
        eventually(lambda box=box: (egress := box.refresh().details.egress) and egress.refused)


def test_a_paused_box_has_no_vm_refuses_commands_and_resumes_where_it_was(cluster, client, cli, create):
    box = create("box")
    echo = box.exec(["cat"], stdin=True, background=True)
    vmm, started_at = vmm_of(cluster, box), box.info.details.started_at
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(box.exec, "touch /waits; sleep 900")
        eventually(lambda: box.files.exists("/waits"))
        assert box.pause().status == "paused"
        assert isinstance(waiting.exception(), errors.BoxPausedError)

    assert not os.path.exists(f"/proc/{vmm}")
    for call in (lambda: box.exec("true"), lambda: box.files.read("/on-disk"), box.metrics):
        with pytest.raises(errors.BoxPausedError, match="Resume"):
            call()
    assert (box.resume().status, box.info.details.started_at) == ("running", started_at)
    echo.write("after", close=True)
    assert (echo.wait().stdout, marks(box)) == ("after", ["first", "first"])

    assert cli.json("pause", "box")[0]["status"] == "paused"
    assert client.boxes.connect("box").info.status == "running"
    box.pause()
    box.stop()
    for call in (box.pause, box.resume):
        with pytest.raises(errors.BoxStoppedError):
            call()
    box.start(wait=3000)
    assert marks(box) == ["first"]


def test_an_idle_box_pauses_however_it_is_watched_and_any_request_wakes_it(cluster, namespace, cli, create):
    box = create("box", command=["python3", "-m", "http.server"], working_dir="/", readiness={"port": 8000})
    tunnel = box.expose(8000, public=True)
    url = httpx.URL(tunnel.origin)
    box.update(idle_timeout="1s")

    def visit():
        headers = {"Host": url.netloc.decode(), "Connection": "close"}
        return httpx.get(f"{cluster.url}/dev/shm/in-memory", headers=headers, trust_env=False, timeout=300).text

    def dozes():
        try:
            box.refresh()
            box.metrics()
        except errors.BoxPausedError as error:
            return "idle" in error.message
        return False

    for read_memory in (
        lambda: box.exec("cat /dev/shm/in-memory").stdout,
        lambda: box.files.read_text("/dev/shm/in-memory"),
        visit,
        lambda: cli.text("ssh", "box", *ISOLATED, "--", "cat /dev/shm/in-memory"),
    ):
        eventually(dozes)
        assert (dozes(), reason(box)) == (True, "Idle")
        assert condition(cluster.get("tunnels", tunnel.name, namespace)["status"])["reason"] == "Open"
        assert read_memory() == "first\n"
    assert box.refresh().generation == 2

    eventually(dozes)
    assert box.resume().status == "running"


def test_an_expired_box_keeps_its_memory_and_its_rules(client, cli, create):
    box = create("box", on_expiry="Pause", idle_timeout=None)
    assert (box.info.details.expires_at, box.info.spec.lifecycle.idle_timeout) == (None, None)
    long = box.set_ttl("2h").details.expires_at
    assert box.set_ttl("1h").details.expires_at < long

    box.set_ttl("2s")
    for _ in range(2):
        eventually(lambda: reason(box) == "Expired")
        assert box.info.status == "paused"
        with pytest.raises(errors.BoxPausedError, match="ttl has run out"):
            box.exec("true")
        assert client.boxes.connect("box").info.details.expires_at > box.info.details.expires_at

    eventually(lambda: reason(box) == "Expired")
    assert cli.json("ttl", "box", "never")[0]["details"]["expiresAt"] is None
    assert marks(box) == ["first", "first"]
    box.pause()
    box.set_ttl("1s", wait=0)
    eventually(lambda: reason(box) == "Expired")
    box.update(on_expiry="Delete", wait=0)
    eventually(lambda: not client.boxes.list())


def test_paused_boxes_can_be_deleted_even_if_damaged_and_leave_nothing(cluster, create):
    boxes = [create() for _ in range(3)]
    jails = [cluster.state_dir("node-1") / "jails" / str(jail_of(folder_of(cluster, box))) for box in boxes]
    assert all(jail.exists() for jail in jails)
    for box in boxes:
        box.pause()
    _, damaged, mended = boxes
    for box in (damaged, mended):
        next(folder_of(cluster, box).glob("saved/state*")).write_text("damaged")
        with pytest.raises(errors.BoxFailedError, match="MemoryNotRestorable"):
            box.resume()
    with pytest.raises(errors.BoxFailedError, match="restartToken"):
        mended.exec("true")
    mended.restart(wait=3000)
    assert marks(mended) == ["first"]

    for box in boxes:
        box.delete()
    eventually(lambda: not any(path.exists() for path in (*jails, *(folder_of(cluster, box) for box in boxes))))


def test_an_unresponsive_box_is_flagged_and_can_be_deleted(cluster, frozen):
    eventually(lambda: reason(frozen) == "GuestNotResponding")
    frozen.delete()
    eventually(lambda: not folder_of(cluster, frozen).exists())
