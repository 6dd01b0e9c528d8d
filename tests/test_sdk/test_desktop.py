"""Boxes that have no desktop. tests/test_presets/test_desktop has the real one."""

import pytest

from boxwright.sdk.errors import GuestFaultError, NoDesktopError, WaitTimeoutError
from tests.support.waiting import eventually

PROGRAM = "/usr/local/bin/boxwright-desktop"


@pytest.fixture
def install(box):
    yield lambda script: box.files.write(PROGRAM, f"#!/bin/sh\n{script}\n", mode=0o755)
    box.files.remove(PROGRAM)


def test_a_box_of_another_image_says_which_preset_to_use(box):
    with pytest.raises(NoDesktopError, match="preset `desktop`"):
        box.desktop.screenshot()


def test_a_box_cannot_pass_off_other_answers(box, install):
    install("echo '[1, 2, 3]'")
    for call in (box.desktop.screenshot, box.desktop.screen_size, box.desktop.live_view):
        with pytest.raises(GuestFaultError):
            call()


def test_a_wait_that_runs_out_lets_the_desktop_go_on_starting(box, install):
    box.exec("rm -f /tmp/desktop-may-start /tmp/desktop-started").check()  # Both clients' runs share the box.
    install("until [ -e /tmp/desktop-may-start ]; do sleep 0.1; done; touch /tmp/desktop-started")
    with pytest.raises(WaitTimeoutError):
        box.desktop.wait_until_ready(timeout=0.1)
    box.files.write("/tmp/desktop-may-start", "")
    eventually(lambda: box.exec("test -e /tmp/desktop-started").exit_code == 0)
    box.desktop.wait_until_ready()
