"""DNS, and rules that go by name."""

import socket

import dns.flags
import dns.query
import dns.rcode
import pytest

from boxwright.protocol import link
from tests.support.waiting import eventually
from tests.test_egress.rig import port_of, was_contacted

either_transport = pytest.mark.parametrize("over", [dns.query.udp, dns.query.tcp])


@either_transport
def test_an_unlisted_name_is_not_looked_up_upstream(world, names, box, over):
    names |= {"a.test": ["203.0.113.10", "2001:db8:2::10"], "b.test": ["203.0.113.20"], "x.c.test": ["203.0.113.30"]}
    box.apply("a.test", "*.c.test")
    for unlisted in ("b.test", "x.a.test", "c.test", r"data\.c.test"):
        assert box.ask(unlisted, "TXT", over=over).rcode() == dns.rcode.NXDOMAIN
    assert world.resolver.asked == []
    assert box.look_up("A.Test", over=over) == ["203.0.113.10"]
    assert box.look_up("a.test", "AAAA", over=over) == ["2001:db8:2::10"]
    assert box.look_up("x.c.test", over=over) == ["203.0.113.30"]
    eventually(lambda: ("NotAllowed", "dns", "b.test") in box.refusals())


def test_a_name_does_not_lead_to_a_closed_address(world, names, box, keep):
    listener = keep(world.outside.listen("::"))
    names["sly.test"] = ["10.0.0.1", "169.254.169.254", "127.0.0.1", "203.0.113.10", "::ffff:10.0.0.1", "::1"]
    assert box.apply("sly.test").look_up("sly.test") == ["203.0.113.10"]
    assert box.look_up("sly.test", "AAAA") == []
    assert not box.reaches("10.0.0.1", port_of(listener))


def test_the_clusters_names_stay_unknown(world, names, box):
    box.apply()
    assert box.ask("kubernetes.default.svc.cluster.local", "SRV").rcode() == dns.rcode.NXDOMAIN
    assert box.ask("1.0.96.10.in-addr.arpa", "PTR").rcode() == dns.rcode.NXDOMAIN
    assert world.resolver.asked == []


def test_an_allowed_name_opens_its_own_address_and_follows_it(world, names, box, keep):
    here = keep(world.outside.listen("203.0.113.10"))
    there = keep(world.outside.listen("203.0.113.20", port := port_of(here)))
    names["x.a.test"] = ["203.0.113.10"]
    assert box.apply("*.a.test").ask("x.a.test").answer[0].ttl <= 5
    assert box.reaches("203.0.113.10", port)
    assert not box.reaches("203.0.113.20", port)
    assert not was_contacted(there)
    names["x.a.test"] = ["203.0.113.20"]
    assert box.reaches(*box.look_up("x.a.test"), port)


def test_an_address_that_was_learned_from_another_relay_still_works(world, names, box, keep):
    listener = keep(world.outside.listen("::"))
    datagrams = keep(world.outside.listen("::", kind=socket.SOCK_DGRAM))
    names |= {"a.test": ["203.0.113.10"], "b.test": ["2001:db8:2::20"]}
    assert box.apply("a.test", "b.test").reaches("203.0.113.10", port_of(listener))
    keep(box.udp("2001:db8:2::20", port_of(datagrams))).send(b"hello")
    assert datagrams.recv(100) == b"hello"


def test_another_host_at_an_allowed_address_is_cut_off(box, origin, tmp_path):
    box.apply("api.test").furnish(tmp_path).trust()
    fetch = ("curl", "-sS", "--resolve", "other.test:443:203.0.113.10")
    assert box.guest.run(*fetch, "https://other.test/note", check=False).returncode
    assert origin.seen == []
    assert box.guest.run(*fetch, "https://api.test/note").stdout == "noted"


def test_a_long_answer_is_truncated_over_udp_and_whole_over_tcp(names, box):
    names["many.test"] = [f"203.0.113.{number}" for number in range(1, 120)]
    assert box.apply().ask("many.test").flags & dns.flags.TC
    assert box.look_up("many.test", over=dns.query.tcp) == sorted(names["many.test"])


def test_a_malformed_query_does_no_harm(names, box, keep):
    names["a.test"] = ["203.0.113.10"]
    sender = keep(box.apply().udp(link.RESOLVER, 53))
    for query in (b"", b"\0" * 12, b"\xff" * 40):
        sender.send(query)
    assert box.look_up("a.test") == ["203.0.113.10"]


def test_a_refusal_just_before_a_box_rests_is_still_reported(box):
    box.apply("a.test")
    assert box.ask("b.test").rcode() == dns.rcode.NXDOMAIN
    box.node.agent.call(box.node.egress.remove(box.uid))
    assert box.refusals() == {("NotAllowed", "dns", "b.test"): 1}
