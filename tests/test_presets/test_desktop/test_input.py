import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from boxwright.sdk.errors import InvalidArgumentError
from tests.support.waiting import eventually
from tests.test_presets.test_desktop.probe import CONTROL, LEFT_BUTTON, SHIFT, wait_for_window

SYNTAX = "--help key ctrl+q exec touch /tmp/ran; $(touch /tmp/ran) `id` 'a' \"b\" \\n %1 <c|d>"
UNICODE = "Éé ß Ñ € Привет Мир 🙂 👩‍💻 e\u0301 שלום 日本語のテキスト"  # More than there are keys to borrow.


def test_clicks_arrive_where_and_as_they_were_made(box, probe):
    desktop = box.desktop
    desktop.move(320, 250)
    assert desktop.cursor_position() == (320, 250)
    desktop.click()
    desktop.right_click(330, 260)
    desktop.middle_click(340, 270)
    desktop.click(350, 280, holding="ctrl+shift")
    desktop.click(360, 290)
    events = probe.events("ButtonPress", "ButtonRelease")
    assert [(event.what, event.point, event.state) for event in events[::2]] == [
        (1, (320, 250), 0),
        (3, (330, 260), 0),
        (2, (340, 270), 0),
        (1, (350, 280), CONTROL | SHIFT),
        (1, (360, 290), 0),
    ]
    assert [event[:3] for event in events[1::2]] == [("ButtonRelease", *event[1:3]) for event in events[::2]]

    for direction, amount in {"up": 1, "down": 3, "left": 2, "right": 1}.items():
        desktop.scroll(direction, amount, x=400, y=300)
    assert [event[1:3] for event in probe.events("ButtonPress")] == [(n, (400, 300)) for n in (4, 5, 5, 5, 6, 6, 7)]

    desktop.drag((400, 300), (680, 480))
    press, *moves, release = probe.events("ButtonPress", "MotionNotify", "ButtonRelease")[-18:]
    assert (press[:3], release[:3]) == (("ButtonPress", 1, (400, 300)), ("ButtonRelease", 1, (680, 480)))
    assert {(move.kind, move.state) for move in moves} == {("MotionNotify", LEFT_BUTTON)}
    assert [move.point for move in moves] == sorted({move.point for move in moves})


def test_keys_go_down_in_order_and_come_up_in_reverse(box, probe):
    box.desktop.press("Ctrl+Shift+T")
    keys = [(event.kind, event.what) for event in probe.events("KeyPress", "KeyRelease")]
    down = ["Control_L", "Shift_L", "T"]
    assert keys == [("KeyPress", key) for key in down] + [("KeyRelease", key) for key in reversed(down)]

    box.desktop.press(["CTRL", "A"])
    box.desktop.press("ctrl++")
    box.desktop.press("PageDown", repeat=2)
    box.desktop.press("-")
    pressed = [(event.what, event.state) for event in probe.events("KeyPress") if not event.what.endswith("_L")]
    assert pressed == [("a", CONTROL), ("plus", CONTROL | SHIFT), ("Next", 0), ("Next", 0), ("minus", 0)]


def test_bad_input_is_refused_by_name_and_does_nothing(box, probe):
    desktop = box.desktop
    desktop.move(400, 300)
    probe.events()
    for call, named in [
        (lambda: desktop.click(1024, 300), "x must be a whole number from 0 to 1023"),
        (lambda: desktop.click(410), "y must be"),
        (lambda: desktop.click("410 click 3", 310), "x must be"),
        (lambda: desktop.click(410, 310, button="4"), "left, middle, right"),
        (lambda: desktop.click(410, 310, holding="shfit"), "did you mean shift"),
        (lambda: desktop.drag((410, 310), (410, -1)), "y must be"),
        (lambda: desktop.drag((410, 310), 7), "a pair of x and y"),
        (lambda: desktop.scroll("down", 10**9), "amount must be"),
        (lambda: desktop.press("a exec touch /tmp/ran"), "there is no key"),
        (lambda: desktop.type("abc\0"), r"U\+0000"),
        (lambda: desktop.type(b"abc"), "not bytes"),
        (lambda: desktop.resize(10, 10), "width must be"),
    ]:
        with pytest.raises(InvalidArgumentError, match=named):
            call()
    assert probe.events("KeyPress", "ButtonPress", "MotionNotify") == []


def test_an_editor_gets_any_text_however_late_it_reads_and_selects_by_clicks(box):
    desktop, text = box.desktop, f"first second third\n{SYNTAX}\n\t{UNICODE}"
    box.files.write("note.txt", "")
    editor = box.exec(["mousepad", "note.txt"], background=True)
    wait_for_window(box, "note.txt")

    def selects(wanted, click, x):
        """GTK counts clicks by its own timer, so a program that stalls between two of them starts again at one."""
        return box.exec(["xclip", "-out"]).stdout.strip() == wanted or click(x, 170)

    # Before the long lines, after which the view may still be scrolling.
    desktop.type("first second third")
    box.exec("xdotool getactivewindow windowmove --sync 100 100").check()
    eventually(lambda: selects("second", desktop.double_click, 180))
    eventually(lambda: selects("first second third", desktop.triple_click, 230))

    desktop.press("CapsLock")
    editor.signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        typing = pool.submit(desktop.type, text)
        time.sleep(3)
        editor.signal(signal.SIGCONT)
        typing.result()
    desktop.press("CapsLock")
    desktop.press("ctrl+s")  # Last, since a slow Mousepad may take its own save for another's, and ask about it.
    assert eventually(lambda: box.files.read("note.txt")).decode() == text
    editor.kill()
    editor.wait()
