import json

from boxwright.api.tools import Policy
from boxwright.sdk import AsyncClient
from boxwright.sdk.tools.toolbox import AsyncToolbox
from tests.support.examples import run_example
from tests.support.waiting import eventually
from tests.test_presets.test_desktop.probe import BACKGROUND, SHIFT, picture
from tests.test_presets.test_desktop.viewer import password_in


def test_a_new_box_has_a_drawn_desktop_and_room_for_a_browser(client, box):
    with client.boxes.create(image_ref="desktop") as new:
        screen = picture(new.desktop.screenshot())
        assert screen.size == new.desktop.screen_size() == (1024, 768)
        assert screen.getpixel((1000, 750)) == BACKGROUND
        assert min(screen.getpixel((1000, 10))) > 200  # The panel
        assert int(new.exec("free -m").stdout.splitlines()[1].split()[-1]) > 1500


def test_a_fork_has_its_own_password_and_a_desktop_that_has_ended_is_started_by_the_next_call(box):
    password = password_in(box.desktop.live_view().url)
    [fork] = box.fork(1, wait=3000)
    with fork:
        assert password_in(fork.desktop.live_view().url) != password
        assert password_in(box.desktop.live_view().url) == password
        fork.desktop.resize(800, 600)
        assert picture(fork.desktop.screenshot()).size == (800, 600)
        fork.exec("kill -KILL $(pgrep xfce4-session)").check()
        fork.attach().wait()
        fork.desktop.wait_until_ready()
        assert fork.desktop.screen_size() == (1024, 768)
        eventually(lambda: picture(fork.desktop.screenshot()).getpixel((1000, 750)) == BACKGROUND)


async def test_a_model_acts_sees_and_hears_what_it_got_wrong(cluster, box, probe):
    async with AsyncClient(url=cluster.url, api_key=cluster.api_key) as client:
        toolbox = AsyncToolbox(client, Policy(boxes=[box.name]))

        async def call(name, **arguments):
            return await toolbox.call(f"desktop_{name}", {"box": box.name, **arguments})

        clicked = await call("click", x=320, y=250, button="right", count=2, holding="shift")
        assert picture(clicked.pictures[0].data).getpixel((600, 450)) == (255, 255, 255)
        for name, arguments in {
            "scroll": {"x": 330, "y": 260, "direction": "down", "amount": 1},
            "drag": {"x": 340, "y": 270, "to_x": 400, "to_y": 300},
            "type": {"text": "-é"},
            "press": {"keys": "Enter"},
            "move": {"x": 410, "y": 310},
        }.items():
            result = await call(name, screenshot=False, **arguments)
            assert (result.is_error, result.pictures) == (False, [])
        _, *got = (event[1:] for event in probe.events("ButtonPress", "KeyPress"))
        assert got == [
            *[(3, (320, 250), SHIFT)] * 2,
            (5, (330, 260), 0),
            (1, (340, 270), 0),
            *[(key, (400, 300), 0) for key in ("minus", "eacute", "Return")],
        ]
        seen = await call("screenshot")
        assert "1024 by 768 pixels, and the cursor is at x=410, y=310" in seen.text
        assert picture(seen.pictures[0].data).size == (1024, 768)
        assert "/vnc.html#" in json.loads((await call("live_view")).text)["url"]
        wrong = await call("click", x=2000, y=0)
        assert (wrong.is_error, "from 0 to 1023" in wrong.text) == (True, True)


def test_the_example_runs(cluster, box, tmp_path):
    assert "Grüße, 世界 🙂" in run_example("desktop.py", cluster, cwd=tmp_path)
    assert picture((tmp_path / "desktop.png").read_bytes()).size == (1024, 768)
