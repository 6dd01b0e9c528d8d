"""Boxes that have no desktop. tests/test_presets/test_desktop has the real one."""

import pytest

from boxwright.sdk.errors import GuestFaultError, NoDesktopError

PROGRAM = "/usr/local/bin/boxwright-desktop"


def test_a_box_of_another_image_says_which_preset_to_use(box):
    with pytest.raises(NoDesktopError, match="preset `desktop`"):
        box.desktop.screenshot()


def test_a_box_cannot_pass_off_other_answers(box):
    box.files.write(PROGRAM, "#!/bin/sh\necho '[1, 2, 3]'\n", mode=0o755)
    try:
        for call in (box.desktop.screenshot, box.desktop.screen_size, box.desktop.live_view):
            with pytest.raises(GuestFaultError):
                call()
    finally:
        box.files.remove(PROGRAM)
