import gzip
import json
import os
from urllib.request import Request, urlopen

import aiohttp
import httpx
import pytest

from tests.support.waiting import eventually


def test_a_link_works_as_it_is_and_with_a_path_appended(box):
    url = box.expose(8000).url
    assert json.load(urlopen(url))["path"] == "/"
    assert json.load(urlopen(url + "/a%20b?c=d"))["path"] == "/a%20b?c=d"
    body = os.urandom(3 << 20)
    with urlopen(url, body) as answer:
        assert answer.read() == body
        assert "sandbox" in answer.headers["Content-Security-Policy"]
        assert "Set-Cookie" not in answer.headers


def test_a_compressed_body_reaches_the_box_as_it_was_sent(box):
    for encoding, body in ("gzip", gzip.compress(b"text")), ("br", b"not for the gateway to judge"):
        with urlopen(Request(box.expose(8000).url, body, {"Content-Encoding": encoding})) as answer:
            assert answer.read() == body


def test_a_link_opens_only_its_own_tunnel_and_only_until_it_expires(box, visit):
    tunnel, other = box.expose(8000), box.expose(8000, address="127.0.0.1")
    root, expires, signature = tunnel.url.rsplit(".", 2)
    assert visit(f"{root}.{int(expires) + 1}.{signature}").status_code == 401
    assert visit(f"{other.url.rsplit('.', 2)[0]}.{expires}.{signature}").status_code == 401
    brief = box.link(tunnel.name, seconds=0.1).url
    eventually(lambda: visit(brief).status_code == 401)
    box.withdraw(other.name)
    assert visit(other.url).status_code == 404


def test_a_browser_gets_a_session_that_the_box_and_other_pages_cannot_use(box, visit):
    tunnel = box.expose(8000)
    entered = visit(visit(tunnel.url + "page?x=1", accept="text/html").headers["location"])
    assert entered.headers["location"] == f"{tunnel.origin}/page?x=1"
    session = entered.headers["set-cookie"].partition(";")[0]
    page = visit(tunnel.origin, cookie=f"boxwright-tunnel=planted; {session}; app=1")
    assert page.json()["headers"]["cookie"] == "app=1"
    assert page.headers.get_list("set-cookie") == ["app=1"]
    assert visit(tunnel.origin).status_code == 401
    assert visit(tunnel.origin, cookie=session, origin="http://other.localhost").status_code == 403
    assert visit(tunnel.origin, cookie=session, sec_fetch_site="same-site").status_code == 403


def test_a_bearer_needs_exec_and_reaches_neither_the_box_nor_the_api(cluster, space, api_key, box, visit):
    origin = box.expose(8000).origin
    seen = visit(f"{origin}/v1/me", authorization=f"Bearer {api_key}", cookie=f"key={api_key}")
    assert "x-accel-redirect" not in seen.headers
    assert seen.json()["path"] == "/v1/me"
    assert api_key not in seen.text
    assert visit("http://unknown.localhost/v1/me", authorization=f"Bearer {api_key}").status_code == 404
    stranger = cluster.new_api_key(space, cluster.new_account(space, []))
    assert visit(origin, authorization=f"Bearer {stranger}").status_code == 403


async def test_a_websocket_passes(box):
    async with aiohttp.ClientSession() as session, session.ws_connect(box.expose(8000).url) as socket:
        await socket.send_str("hello")
        assert await socket.receive_str() == "HELLO"


def test_faults_in_the_box_are_not_taken_for_answers(box, visit):
    closed = visit(box.expose(8001, public=True).url)
    assert (closed.status_code, closed.text) == (502, "Boxwright: nothing in the box listens on TCP port 8001\n")
    assert visit(box.expose(7000).url).status_code == 502
    with pytest.raises(httpx.TransportError):
        visit(box.expose(8000).url + "cut")
