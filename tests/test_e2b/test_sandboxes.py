from datetime import timedelta

import pytest
from e2b import (
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
    Template,
    Volume,
    VolumePathNotFoundException,
)

from tests.support.e2b import PATIENT
from tests.support.waiting import eventually


def ids(paginator):
    pages = []
    while paginator.has_next:
        pages.append([each.sandbox_id for each in paginator.next_items()])
    return pages


def box_of(cluster, project, sandbox):
    boxes = f"/apis/boxwright.dev/v1alpha1/namespaces/{project}/boxes"
    return next(iter(cluster.api.get(f"{boxes}?fieldSelector=status.id={sandbox.sandbox_id}")["items"]), None)


def test_lists_filter_and_page_and_a_kill_ends_everything(cluster, project, create):
    metadata = {"a b&c": "d=e%20é+"}
    first = create(metadata=metadata, idempotency_key="once")
    second = create(metadata=metadata | {"more": ""})
    assert create(metadata=metadata, idempotency_key="once").sandbox_id == first.sandbox_id
    assert ids(Sandbox.list(SandboxQuery(metadata=metadata), limit=1)) == [[second.sandbox_id], [first.sandbox_id]]
    assert ids(Sandbox.list(SandboxQuery(metadata=metadata), order="asc")) == [[first.sandbox_id, second.sandbox_id]]
    assert [second.pause(**PATIENT) for _ in range(2)] == [True, False]
    assert ids(Sandbox.list(SandboxQuery(metadata=metadata, state=[SandboxState.PAUSED]))) == [[second.sandbox_id]]
    assert ids(Sandbox.list(SandboxQuery(template="other"))) == [[]]
    assert "ttl" not in box_of(cluster, project, second)["spec"]["lifecycle"]

    info = first.get_info()
    assert (info.template_id, info.metadata, info.cpu_count, info.memory_mb) == ("base", metadata, 1, 512)
    assert first.connect(timeout=10).get_info().end_at == info.end_at
    assert first.connect(timeout=7200).get_info().end_at > info.end_at + timedelta(seconds=3000)
    assert first.get_metrics()[-1].mem_used > 0

    running = first.commands.run("sleep 3000", background=True, timeout=0)
    assert [each.kill() for each in (first, first, second)] == [True, False, True]
    with pytest.raises(SandboxNotRunningException):
        running.wait()
    assert not first.is_running()
    with pytest.raises(SandboxNotFoundException):
        first.connect()


def test_a_timeout_deletes_the_box(cluster, project, create):
    sandbox = create()
    running = sandbox.commands.run("sleep 3000", background=True, timeout=0)
    sandbox.set_timeout(5)
    with pytest.raises(SandboxNotRunningException):
        running.wait()
    eventually(lambda: not box_of(cluster, project, sandbox))


def test_a_sandbox_pauses_at_each_timeout_and_resumes_only_when_asked(create):
    sandbox = create(lifecycle={"on_timeout": "pause"})
    sandbox.files.write("/dev/shm/memory", "kept")
    for _ in range(2):
        sandbox.set_timeout(0)
        eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
        assert not sandbox.is_running()
        assert sandbox.connect(**PATIENT).files.read("/dev/shm/memory") == "kept"
    sandbox.commands.run("echo -n kept >disk; sync")
    sandbox.pause(**PATIENT)
    sandbox.connect(on_resume="reboot", **PATIENT)
    assert (sandbox.files.exists("/dev/shm/memory"), sandbox.files.read("disk")) == (False, "kept")


def test_any_request_resumes_a_sandbox_that_asked_for_that(create, http):
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox.set_timeout(0)
    eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
    assert sandbox.commands.run("echo awake", timeout=0).stdout == "awake\n"
    sandbox.pause(**PATIENT)
    assert "port is not open" in http.get("/", headers={"Host": sandbox.get_host(8000)}).json()["message"]
    assert sandbox.get_info().state == SandboxState.RUNNING


def test_snapshots_and_forks_copy_a_sandbox_whose_commands_go_on(create):
    sandbox = create(metadata={"family": "yes"}, allow_internet_access=False)
    running = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
    for text in ("old", "new"):
        running.send_stdin(text)
        sandbox.files.write("note", text)
        snapshot = sandbox.create_snapshot("My_Point", **PATIENT)
    assert Sandbox.list_snapshots(sandbox_id=sandbox.sandbox_id, name="My_Point").next_items() == [snapshot]
    (fork,) = sandbox.fork(**PATIENT)
    with fork:
        assert fork.get_info().metadata == {"family": "yes"}
        for copy in (fork, create(snapshot.snapshot_id)):
            assert (copy.files.read("note"), copy.get_info().allow_internet_access) == ("new", False)
    assert create(snapshot.snapshot_id, allow_internet_access=True).get_info().allow_internet_access
    running.close_stdin()
    assert running.wait().stdout == "oldnew"
    assert [Sandbox.delete_snapshot(snapshot.snapshot_id) for _ in range(2)] == [True, False]


def test_a_volume_is_shared_by_its_own_api_and_a_sandbox(create):
    volume = Volume.create("My_Data", **PATIENT)
    assert (volume.volume_id, "My_Data") in [(each.volume_id, each.name) for each in Volume.list()]
    volume.make_dir("/a/b", force=True, **PATIENT)
    volume.write_file("/a/b/in", "from outside", mode=0o600)
    with pytest.raises(Exception, match="exists"):
        volume.write_file("/a/b/in", "again")
    assert volume.update_metadata("/a/b/in", mode=0o640).mode == 0o640
    sandbox = create(volume_mounts={"/data": volume})
    sandbox.commands.run("cd /data; cat a/b/in >out; rm -r a/b; sync")
    assert Volume.connect(volume.volume_id).read_file("/out") == "from outside"
    volume.remove("/a")
    assert [each.path for each in volume.list("/", depth=2)] == ["/out"]
    with pytest.raises(VolumePathNotFoundException):
        volume.get_info("/a")
    assert [Volume.destroy(volume.volume_id) for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"iam": {"tokens": {"a": {"audience": "b", "token_type": "JWT-SVID"}}}}, "iam"),
        ({"network": {"egress_proxy": {"address": "proxy.test:1080"}}}, "egressProxy"),
        ({"network": {"https_ports": [3000]}}, "httpsPorts"),
        ({"network": {"allow_out": ["api.test"]}}, "denyOut"),
        ({"network": {"deny_out": ["api.test"]}}, "deny"),
        ({"network": {"rules": {"*.a.test": [], "b.a.test": []}}}, "overlap"),
        ({"network": {"rules": {"a.test": [{"transform": {"headers": {"Host": "b.test"}}}]}}}, "routes"),
        ({"network": {"rules": {"a.test": [{"transform": {"headers": {"A": "${e2b.secrets.no}"}}}]}}}, "no secret"),
        ({"lifecycle": {"on_timeout": "pause", "paused_retention": 3600}}, "pausedRetentionSeconds"),
        ({"template": "desktop"}, "desktop"),
        ({"memory_mb": 1}, "128Mi"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_leaves_nothing(options, named):
    with pytest.raises(SandboxException, match=named):
        Sandbox.create(metadata={"refused": "yes"}, **options)
    eventually(lambda: ids(Sandbox.list(SandboxQuery(metadata={"refused": "yes"}))) == [[]])


def test_unknown_calls_and_fields_are_refused_in_e2bs_shape(variables, http):
    with pytest.raises(Exception, match="does not support listing templates"):
        Template.get_tags("name")
    key = {"X-API-Key": variables["E2B_API_KEY"]}
    refusal = http.get("/teams", headers=key | {"Host": f"api.{variables['E2B_DOMAIN']}"})
    assert refusal.json() == {"code": 400, "message": "Boxwright does not support the call GET /teams"}
    body = {"templateID": "base", "network": {"newGuard": True}}
    assert "network.newGuard" in http.post("/v2/sandboxes", json=body, headers=key).json()["message"]
