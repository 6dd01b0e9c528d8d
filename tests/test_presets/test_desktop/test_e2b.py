from urllib.parse import urlsplit

import pytest
from e2b_desktop import Sandbox

from tests.support.e2b import PATIENT, e2b_variables_for, pointed_at
from tests.support.waiting import eventually
from tests.test_presets.test_desktop.probe import BACKGROUND, Probe, picture
from tests.test_presets.test_desktop.viewer import connect, open_page


@pytest.fixture(scope="module")
def variables(cluster, box):  # The client would not wait as long for the template as the box does.
    with pointed_at(e2b_variables_for(cluster)) as variables:
        yield variables


@pytest.fixture(scope="module")
def sandbox(variables):
    with Sandbox.create(timeout=3600, **PATIENT) as made:
        yield made


def test_the_client_works_the_desktop_that_was_already_running(client, sandbox):
    box = client.boxes.get(sandbox.sandbox_id)
    assert sandbox.commands.run("whoami; pgrep -c xfce4-session; pgrep -c Xvfb; true").stdout.split() == [
        "user",
        "1",
        "0",
    ]
    assert sandbox.get_screen_size() == (1024, 768)
    with Probe(box) as probe:
        sandbox.left_click(320, 250)
        sandbox.right_click(330, 260)
        sandbox.scroll("up", 2)
        sandbox.drag((340, 270), (400, 300))
        sandbox.write("-a")
        sandbox.press(["ctrl", "enter"])
        got = [event.what for event in probe.events("ButtonPress", "KeyPress")]
        assert got == [1, 3, 4, 4, 1, "minus", "a", "Control_L", "Return"]
        assert sandbox.get_cursor_position() == (400, 300)
        assert sandbox.get_window_title(sandbox.get_current_window_id()) == "Event Tester"
        screen = picture(sandbox.screenshot())
        assert (screen.getpixel((600, 450)), screen.getpixel((1000, 750))) == ((255, 255, 255), BACKGROUND)
    sandbox.files.write("note.txt", "hello")
    sandbox.open("note.txt")
    eventually(lambda: "note.txt" in box.exec("xdotool getactivewindow getwindowname").stdout)
    assert sandbox.get_current_window_id() in sandbox.get_application_windows("mousepad")


async def test_its_stream_is_served_with_its_password(cluster, sandbox):
    sandbox.stream.start(require_auth=True)
    url = sandbox.stream.get_url()
    assert "noVNC" in (await open_page(cluster.url, url))[0]
    async with connect(cluster.url, urlsplit(url).netloc) as viewer:
        assert await viewer.log_in(sandbox.stream.get_auth_key())
        assert viewer.size == (1024, 768)
    sandbox.stream.stop()


def test_it_gets_the_screen_that_it_asks_for(variables):
    with Sandbox.create(resolution=(1111, 700), dpi=120, display=":3", **PATIENT) as sandbox:
        assert sandbox.get_screen_size() == picture(sandbox.screenshot()).size == (1111, 700)
        assert sandbox.commands.run("xfconf-query -c xsettings -p /Xft/DPI").stdout == "120\n"
