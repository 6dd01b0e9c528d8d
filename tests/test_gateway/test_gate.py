"""The gate in this process, where its limits and its clock can be moved."""

import asyncio

import pytest

from boxwright.api import credentials, limits
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.access import Ticket
from boxwright.gateway.access import recent
from boxwright.gateway.access.authentication import Authenticator
from boxwright.gateway.access.authorization import Authorizer, Right
from boxwright.gateway.access.gate import Gate
from boxwright.gateway.access.recent import Recent
from boxwright.gateway.boxes.events import parse_selector
from boxwright.kube import UnreachableError
from tests.support.waiting import eventually_async
from tests.test_gateway.test_access import whoami


@pytest.fixture
def gate(kube):
    return Gate(kube, Authenticator(kube, credentials.SYSTEM_NAMESPACE), Authorizer(kube))


async def test_a_caller_has_only_so_many_requests_open(gate, api, monkeypatch):
    monkeypatch.setattr(limits, "REQUESTS_PER_CALLER", 1)
    with await gate.admit(api.token), pytest.raises(ApiError) as refusal, await gate.admit(api.token):
        pass
    assert refusal.value.reason is Reason.TOO_MANY_REQUESTS
    with await gate.admit(api.token) as caller:
        assert caller.username.startswith("system:serviceaccount:")


async def test_one_callers_writes_are_limited_and_anothers_are_not(gate, api, monkeypatch):
    monkeypatch.setattr(limits, "WRITES_PER_SECOND", 0.001)
    monkeypatch.setattr(limits, "WRITE_BURST", 2.5)
    right = Right("create", "boxes", api.namespace)
    with await gate.admit(api.token) as caller:
        await caller.writer(right)
        await caller.writer(right)
        with pytest.raises(ApiError, match="changes a second"):
            await caller.writer(right)
    assert gate.writer("another", may_exec=False)


async def test_tickets_expire_and_are_swept(cluster, kube, gate, monkeypatch):
    async def count():
        await gate.authenticator.sweep_tickets()
        tickets = await kube.list(Ticket, credentials.SYSTEM_NAMESPACE)
        return sum(ticket.spec.user.username == "admin" for ticket in tickets)

    admin = whoami(cluster)
    for _ in range(3):
        await kube.create(credentials.new_ticket(admin)[1])
    monkeypatch.setattr(limits, "TICKETS_PER_USER", 2)
    assert await count() == 2
    token, ticket = credentials.new_ticket(admin)
    await kube.create(ticket)
    monkeypatch.setattr(credentials, "TICKET_SECONDS", 0)
    with pytest.raises(ApiError, match="expired"):
        await gate.admit(token)
    assert await count() == 0


async def test_an_answer_is_renewed_unasked_and_lapses_when_that_fails(monkeypatch):
    monkeypatch.setattr(recent, "_RENEW_SECONDS", 0)
    monkeypatch.setattr(recent, "TRUST_SECONDS", 600)
    answers = [2, 1]

    async def ask(_):
        if not answers:
            raise UnreachableError
        return answers.pop()

    cache = Recent(ask)
    running = asyncio.create_task(cache.run())
    assert await cache.ask("q") == 1
    await eventually_async(lambda: cache.known("q") == 2)
    monkeypatch.setattr(recent, "TRUST_SECONDS", 1)
    await eventually_async(lambda: cache.known("q") is None)
    assert running.cancel()


@pytest.mark.parametrize(
    "selector",
    ["", "a", "!a", "b", "a=1", "a==2", "a!=1", "b!=1", "a in (1, 2)", "a notin (1)", "b notin (1)", "a=1, !b", "c="],
)
def test_selectors_mean_what_they_do_to_kubernetes(cluster, api, selector):
    labels = {"a": "1", "c": ""}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x", "labels": labels}}, api.namespace)
    query = {"labelSelector": selector, "fieldSelector": "metadata.name=x"}
    found = cluster.api.http.get(f"/api/v1/namespaces/{api.namespace}/configmaps", params=query).json()["items"]
    assert parse_selector(selector)(labels) == bool(found)
