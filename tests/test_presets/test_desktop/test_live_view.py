from urllib.parse import urlsplit

import aiohttp
import pytest

from tests.test_presets.test_desktop.probe import BACKGROUND
from tests.test_presets.test_desktop.viewer import connect, open_page, password_in


async def test_a_link_shows_the_screen_and_takes_input_unless_it_is_only_for_viewing(cluster, box):
    for view_only, point in ((False, (900, 600)), (True, (800, 500))):
        view = box.desktop.live_view(view_only=view_only)
        page, cookie = await open_page(cluster.url, view.url)
        assert (view.visibility, "noVNC" in page) == ("Private", True)
        async with connect(cluster.url, urlsplit(view.origin).netloc, Cookie=cookie) as viewer:
            assert await viewer.log_in(password_in(view.url))
            await viewer.move(*point)
            assert (viewer.size, await viewer.colour(1000, 750)) == ((1024, 768), BACKGROUND)
            assert box.desktop.cursor_position() == (900, 600)


async def test_a_stranger_is_refused_by_the_gateway_and_by_the_screen(cluster, client, box):
    view = box.desktop.live_view()
    host, (_, cookie) = urlsplit(view.origin).netloc, await open_page(cluster.url, view.url)

    async def refusal(**headers):
        with pytest.raises(aiohttp.WSServerHandshakeError) as raised:
            async with connect(cluster.url, host, **headers):
                pass
        return raised.value.status

    assert await refusal() == 401
    assert await refusal(Cookie=cookie, Origin="http://other.localhost") == 403
    with client.boxes.create(image_ref="desktop") as other:
        assert other.ports() == []
        others_password = password_in(other.desktop.live_view().url)
    async with connect(cluster.url, host, Cookie=cookie) as viewer:
        assert not await viewer.log_in(others_password)
