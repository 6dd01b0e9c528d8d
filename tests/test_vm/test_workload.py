"""What holds the workload in, inside its VM."""

import signal

import pytest

from boxwright.protocol import messages
from boxwright.protocol.errors import GuestError

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def capabilities(box):
    return int((await box.output(["grep", "CapEff", "/proc/self/status"])).split()[1], 16)


async def test_root_has_a_containers_capabilities(box):
    assert await capabilities(box) == 0xA80425FB


async def test_root_can_neither_see_nor_end_the_agent(box):
    assert "python" not in await box.output(["ps"])
    await box.run("kill -9 1; kill -9 -1")
    assert await box.output("echo alive") == "alive"


@pytest.mark.parametrize(
    "attempt",
    [
        "echo c >/proc/sysrq-trigger",
        "echo '|/x' >/proc/sys/kernel/core_pattern",
        "echo max >/sys/fs/cgroup/pids.max",
        "mount -t tmpfs none /tmp",
        "mknod /tmp/disk b $(tr : ' ' </sys/block/vda/dev) && head -c1 /tmp/disk",
        "mknod /dev/disk b $(tr : ' ' </sys/block/vda/dev) && head -c1 /dev/disk",
    ],
)
async def test_the_kernel_and_disks_are_closed_to_root(box, attempt):
    result = await box.run(attempt)
    assert result.exit.code != 0
    assert any(cause in result.stderr.lower() for cause in (b"read-only", b"permission denied")), result


async def test_capabilities_and_privileges_are_as_asked(sandbox):
    security = {"capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}, "noNewPrivileges": True}
    async with sandbox(security=security) as box:
        assert await capabilities(box) == 1 << 12
        assert (await box.output("grep NoNewPrivs /proc/self/status")).split()[1] == "1"


async def test_a_privileged_workload_has_the_whole_vm(sandbox):
    async with sandbox(security={"privileged": True}) as box:
        assert await capabilities(box) == (1 << 41) - 1
        await box.output("mount -t tmpfs none /tmp && head -c1 /dev/vda && echo 1 >/proc/sys/vm/drop_caches")


async def test_a_read_only_root_still_takes_the_specs_files(sandbox):
    async with sandbox(security={"readOnlyRootFilesystem": True}, workingDir="/tmp/work") as box:
        assert b"Read-only" in (await box.run("touch /x")).stderr
        with pytest.raises(GuestError, match="Read-only"):
            await box.call(messages.WriteFile(path="/x"), b"no")
        await box.call(messages.WriteFile(path="/app/f", declared=True), b"yes")
        assert await box.output("touch ok && cat /app/f") == "yes"
        assert b"Read-only" in (await box.run("touch /app/g")).stderr


async def test_the_boxs_user_owns_its_new_working_folder(sandbox):
    async with sandbox(user="user", workingDir="/srv/app", imageEnv=False) as box:
        assert await box.output("touch f; pwd; id -un; echo [$ONLY]") == "/srv/app\nuser\n[]"


async def test_limits_take_the_command_and_not_the_box(sandbox):
    async with sandbox(resources={"memory": "128Mi", "disk": "64Mi", "pids": 20}) as box:
        assert (await box.run(["tail", "/dev/zero"])).exit.signal == signal.SIGKILL
        assert b"can't fork" in (await box.run("for i in $(seq 40); do sleep 1 & done")).stderr
        with pytest.raises(GuestError, match="No space"):
            await box.call(messages.WriteFile(path="/big"), bytes(70 << 20))
        assert await box.output("echo alive >/f; cat /f") == "alive"
