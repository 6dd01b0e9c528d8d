"""Rules and settings: what is refused, and that the API server and the relay read a rule alike."""

import random
from ipaddress import ip_address, ip_network

import pytest
from pydantic import Field, ValidationError

from boxwright.crds.definition import definition_of
from boxwright.crds.host_rules import NameRule, RangeRule, parse_rule
from boxwright.crds.network import BoxSecrets, NetworkSpec
from boxwright.crds.network_settings import NetworkSettings
from boxwright.crds.resource import Model, Resource, Status
from tests.support.waiting import eventually

GOOD = {
    "API.example.com": NameRule("api.example.com"),
    "*.example.org:443": NameRule("*.example.org", 443),
    "mirror:65535": NameRule("mirror", 65535),
    "192.0.2.0/24": RangeRule(ip_network("192.0.2.0/24")),
    "192.0.2.7:22": RangeRule(ip_network("192.0.2.7/32"), 22),
    "0.0.0.0/0:443": RangeRule(ip_network("0.0.0.0/0"), 443),
    "2001:db8::/32": RangeRule(ip_network("2001:db8::/32")),
    "2001:db8::1:53": RangeRule(ip_network("2001:db8::1:53/128")),
    "[2001:db8::1]:53": RangeRule(ip_network("2001:db8::1/128"), 53),
}
BAD = [
    *("", "*", "*a.test", "a.*.test", "https://a.test", "a.test/path", "a..test", "-a.test", "a.test\n", "bücher.test"),
    *("a.test:0", "a.test:65536", "a.test:", "192.0.2.256", "192.0.2", "192.0.2.01", "192.0.2.0/33", "3221225985"),
    *("2001:db8::/129", "2001:::1", "[192.0.2.1]", "fe80::1%eth0", "::ffff:192.0.2.1"),
]


class TrialSpec(Model):
    network: NetworkSpec = Field(default_factory=NetworkSpec, description="As in a Box.")
    secrets: BoxSecrets = Field(default_factory=list, description="As in a Box.")


class Trial(Resource):
    kind = "NetworkTrial"
    plural = "networktrials"

    spec: TrialSpec = Field(default_factory=TrialSpec, description="The fields on trial.")
    status: Status = Field(default_factory=Status, description="Unused.")


@pytest.fixture(scope="module")
def send(control_plane):
    definition, http = definition_of(Trial), control_plane.api.http
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    control_plane.api.create(definitions, definition)

    def send(**spec):
        body = {"apiVersion": Trial.api_version, "kind": Trial.kind, "metadata": {"name": "trial"}, "spec": spec}
        return http.post(f"/apis/{Trial.api_version}/namespaces/default/{Trial.plural}?dryRun=All", json=body)

    eventually(lambda: send().is_success)
    yield send
    http.delete(f"{definitions}/{definition['metadata']['name']}")


def parses(text):
    try:
        return bool(parse_rule(text))
    except ValueError:
        return False


def mutations(count):
    chance = random.Random(4)
    for _ in range(count):
        text = list(chance.choice(list(GOOD)))
        for _ in range(chance.randint(1, 2)):
            place = chance.randrange(len(text))
            text[place : place + chance.randint(0, 2)] = chance.choice(["", *"0169af.:/*[]-_ "])
        yield "".join(text)


@pytest.mark.parametrize(("text", "rule"), GOOD.items())
def test_a_rule_means_what_it_says(text, rule):
    assert parse_rule(text) == rule


def test_malformed_rules_do_not_parse():
    assert [text for text in BAD if parses(text)] == []


def test_a_wildcard_covers_whole_labels_below_its_domain():
    rule = parse_rule("*.example.org:443")
    assert rule.covers("a.b.example.org", 443)
    assert not rule.covers("a.example.org", 80)
    assert not any(rule.covers(name, 443) for name in ("example.org", "badexample.org", "a.example.org.test"))
    assert not parse_rule("0.0.0.0/0").covers(ip_address("::1"), 443)


def test_the_api_server_takes_exactly_the_rules_that_parse(send):
    for text in {*GOOD, *BAD, *mutations(400)}:
        response = send(network={"egress": {"mode": "AllowList", "allow": [text]}})
        assert response.is_success == parses(text), (text, response.text)
        assert response.is_success or "write a name, address or range" in response.text


def test_a_list_that_would_be_ignored_is_refused(send):
    assert "only with mode: AllowList" in send(network={"egress": {"allow": ["a.test"]}}).text


def test_a_secret_needs_hosts_that_are_names_and_a_variable_of_its_own(send):
    secret = {"env": "KEY", "secretKeyRef": {"name": "s", "key": "k"}, "hosts": ["*.a.test:8443"]}
    assert send(secrets=[secret]).is_success
    assert "Duplicate" in send(secrets=[secret, secret]).text
    assert "at least 1" in send(secrets=[secret | {"hosts": []}]).text
    assert "write a name such as" in send(secrets=[secret | {"hosts": ["192.0.2.1"]}]).text


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"openRanges": ["10.0.0.1/8"]}, "host bits"),
        ({"resolvers": ["dns.test"]}, "not a resolver"),
        ({"trustedCas": ["/etc/ca.crt"]}, "PEM"),
        ({"proxy": "proxy.test:3128"}, "write a URL"),
        ({"limits": {"conections": 1}}, "conections"),
    ],
)
def test_bad_settings_say_what_is_wrong(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        NetworkSettings.model_validate(settings)
