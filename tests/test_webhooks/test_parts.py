import asyncio
import random
import socket
import ssl

import aiohttp
import pytest
from yarl import URL

from boxwright.crds.boundary import Boundary
from boxwright.crds.box import Box, BoxStatus
from boxwright.crds.broker import Refused
from boxwright.crds.network_settings import NetworkSettings
from boxwright.crds.resource import Metadata, now, ready, stalled
from boxwright.crds.webhook import EVENT_TYPES, Webhook
from boxwright.egress.authority import authority_certificate, serving_context
from boxwright.operator.view import View
from boxwright.operator.webhooks import courier
from boxwright.operator.webhooks.events import events_of
from boxwright.operator.webhooks.outbox import QUEUE_LENGTH, WEBHOOKS_PER_NAMESPACE, Outboxes
from boxwright.operator.webhooks.posting import Poster, words_for
from boxwright.operator.webhooks.signing import parse_keys
from tests.support.waiting import eventually_async
from tests.test_webhooks.conftest import CLOSED, NETWORK, OPEN

SEED = "0123456789abcdef" * 4
EARLIER, LATER = now().replace(year=2000), now()


def metadata(name):
    return {"name": name, "namespace": "a", "uid": name, "resourceVersion": "1"}


def box(phase="Pending", conditions=(), started_at=EARLIER):
    status = BoxStatus(phase=phase, conditions=list(conditions), started_at=started_at)
    return Box(metadata=metadata("b"), status=status)


def poster(**settings):
    network = NetworkSettings(**NETWORK, **settings)
    return Poster(network, Boundary(network, lambda _: False))


def outbox_of(url=f"http://{OPEN}/"):
    view = View()
    outboxes, webhook = Outboxes(view), Webhook(metadata=metadata("hook"), spec={"url": url})
    view.webhooks.put(webhook)
    view.boxes.put(Box(metadata=metadata("was-there")))
    outboxes.open()
    return view, outboxes, outboxes.of(webhook)


@pytest.mark.parametrize(
    ("after", "changes"),
    [
        (box("Running", ready("Running")), ""),
        (box("Running", ready("Running"), LATER), "started"),
        (box("Stopped", ready("Stopped")), "stopped"),
        (box("Paused", ready("Expired")), "expired paused"),
        (box("Failed", stalled("VmDied")), "failed stalled"),
        (box("Stopped", ready("Stopped"), LATER), "started stopped"),
    ],
)
def test_what_a_change_to_a_running_box_means(after, changes):
    types = [event.type for event in events_of(box("Running", ready("Running")), after)]
    assert types == [f"box.{change}" for change in changes.split()]
    assert set(types) <= set(EVENT_TYPES)


def test_a_paused_box_that_lost_its_processes_has_started_and_not_resumed():
    paused = box("Paused", ready("Paused"))
    assert next(events_of(paused, box("Running", ready("Running")))).type == "box.resumed"
    assert next(events_of(paused, box("Running", ready("Running"), LATER))).type == "box.started"


def test_queues_and_their_number_are_bounded():
    view, outboxes, outbox = outbox_of()
    for number in range(QUEUE_LENGTH + 5):
        view.boxes.put(Box(metadata=metadata(str(number))))
    assert [event.uid for event in outbox.events] == ["0", *map(str, range(6, QUEUE_LENGTH + 5))]
    assert outbox.overflowed == 5

    for number in range(WEBHOOKS_PER_NAMESPACE):
        view.webhooks.put(last := Webhook(metadata=metadata(str(number)), spec={"url": f"http://{OPEN}/"}))
    assert outboxes.of(last) is None
    view.webhooks.remove(outbox.webhook.key, "hook")
    assert outboxes.of(last) is not None


@pytest.mark.parametrize(("status", "pauses"), [(500, [1, 2, 4, 8, 16, 32, 64, 128, 256]), (404, [1, 2])])
async def test_an_event_is_given_up_after_growing_pauses(listen, monkeypatch, status, pauses):
    receiver, slept = await listen(), []
    receiver.status = status

    class Impatient:
        async def sleep(seconds):  # noqa: N805
            slept.append(seconds)

    monkeypatch.setattr(courier, "asyncio", Impatient)
    view, _, outbox = outbox_of(receiver.url)
    view.boxes.put(Box(metadata=metadata("new")))
    sender = courier.Courier(outbox, poster(), lambda: None)
    task = asyncio.create_task(sender.run(outbox.webhook, URL(receiver.url), []))
    await eventually_async(lambda: sender.tally().dropped)
    task.cancel()
    await asyncio.wait([task])
    assert (slept, len(receiver.requests), sender.tally().pending) == (pauses, len(pauses) + 1, 0)


async def test_a_name_is_looked_up_once_and_its_certificate_is_checked(listen, monkeypatch):
    answers = [[CLOSED, OPEN], [CLOSED], [OPEN], [OPEN]]

    async def look_up(host, port, **_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port)) for address in answers.pop(0)]

    async def post(sender, host):
        async with sender.new_session() as session:
            return await sender.post(session, URL(f"https://{host}:{receiver.port}/"), {}, b"{}")

    receiver = await listen(tls=serving_context(SEED, "hooks.test"))
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    trusting = poster(trustedCas=[authority_certificate(SEED)])
    assert await post(trusting, "hooks.test") == 204
    assert receiver.requests[0][1]["Host"] == f"hooks.test:{receiver.port}"
    for host in ("hooks.test", "db.Cluster.local."):  # The second is not even looked up.
        with pytest.raises(Refused):
            await post(trusting, host)
    for sender, host in ((trusting, "other.test"), (poster(), "hooks.test")):
        with pytest.raises((aiohttp.ClientError, ssl.SSLError)) as caught:
            await post(sender, host)
        assert "certificate is not accepted" in words_for(caught.value)
    assert (len(receiver.requests), answers) == (1, [])


@pytest.mark.parametrize(("host", "asked"), [("db.team", "db.team."), ("a.test.", "a.test."), (OPEN, OPEN)])
async def test_no_search_domain_completes_a_name(monkeypatch, host, asked):
    async def look_up(host, port, **_):
        raise LookupError(host)

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    with pytest.raises(LookupError) as caught:
        await poster().post(None, URL(f"http://{host}/"), {}, b"{}")
    assert caught.value.args == (asked,)


def test_no_value_breaks_the_key_parser_or_gives_a_weak_key():
    chance, pieces = random.Random(6), [b"whsec_", b"QUJD" * 3, b"Q", b"=", b" ", b"\n", b"\xff", b"-"]
    found = [parse_keys(b"".join(chance.choices(pieces, [1, 6, 1, 1, 1, 1, 1, 1], k=5))) for _ in range(2000)]
    assert min(len(key) for keys in found for key in keys) >= 16


def test_every_kind_that_a_pattern_may_name_has_events():
    view, _, outbox = outbox_of()
    for store in set(view.stores()) - {view.webhooks}:
        store.put(store.kind.model_construct(metadata=Metadata(**metadata("new"))))
    assert {event.type for event in outbox.events} == {each for each in EVENT_TYPES if each.endswith(".created")}
