"""`make test-faults` runs these at length."""

import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.test_faults import invariants
from tests.test_faults.faults import FAULTS
from tests.test_faults.promises import Promises
from tests.test_faults.trial import Trial

_ROUNDS_AT_ONCE = 4
_ROUNDS_A_CHECK = 100


def test_faults_lose_nothing_and_leave_nothing(rig, census, seed, pytestconfig):
    kinds = pytestconfig.getoption("kinds").split(",") if pytestconfig.getoption("kinds") else [*FAULTS]
    count = pytestconfig.getoption("faults")
    trial, began = Trial(rig, census, seed), time.monotonic()
    print(f"\nThe seed is {seed}.")
    trial.warm_up(steps=4)
    for number, kind in enumerate(trial.schedule(len(kinds) if count is None else count, kinds), 1):
        print(f"{time.monotonic() - began:6.0f} s: fault {number}, {kind}", flush=True)
        trial.strike(kind)
    trial.finish()
    print(f"Passed in {time.monotonic() - began:.0f} s.")
    print("Steps that succeeded:", dict(sum((user.done for user in trial.users), Counter())))
    print("Steps that failed:", dict(trial.errors))


def test_creating_and_deleting_leaves_nothing(rig, census, seed, pytestconfig):
    def one_round(number):
        """Some boxes are deleted while they start, and some while they are paused."""
        (ending,) = random.Random(f"{seed} {number}").choices(["used", "starting", "paused"], [8, 3, 1])
        box = rig.client.boxes.create(f"round-{number}", wait=0 if ending == "starting" else rig.patience)
        if ending != "starting":
            assert box.exec(["hostname"]).stdout == f"{box.name}\n"
        if ending == "paused":
            box.pause()
        box.delete()

    count, began = pytestconfig.getoption("rounds"), time.monotonic()
    with ThreadPoolExecutor(_ROUNDS_AT_ONCE) as threads:
        for first in range(0, count, _ROUNDS_A_CHECK):
            list(threads.map(one_round, numbers := range(count)[first : first + _ROUNDS_A_CHECK]))
            rig.until(
                invariants.deletes_have_finished, rig, Promises(deleted={("boxes", f"round-{n}") for n in numbers})
            )
            rig.until(census.all)
            print(f"\n{time.monotonic() - began:6.0f} s: {numbers.stop} rounds", end="", flush=True)


def test_a_killed_vmm_loses_no_change_that_was_answered(rig, census, tmp_path):
    box = rig.client.boxes.create("box")
    (tmp_path / "leaf").write_text("x")
    for change, check in (
        (lambda: box.files.write("/new/file", "x"), "grep x /new/file"),
        (lambda: box.files.upload(tmp_path, "/tree"), "grep x /tree/leaf"),
        (lambda: box.files.move("/new/file", "/moved"), "grep x /moved"),
        (lambda: box.files.mkdir("/folder"), "test -d /folder"),
        (lambda: box.files.remove("/moved"), "test ! -e /moved"),
    ):
        vmm = rig.vmm_of("box")
        change()
        os.kill(vmm, signal.SIGKILL)
        rig.wait_for("box", "VmDied")
        box.restart()
        box.exec(check).check()
