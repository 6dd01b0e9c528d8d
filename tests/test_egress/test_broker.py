"""Which Secrets the broker hands to a relay, read from a real API server."""

import base64

import pytest

from boxwright.crds.box import Box
from boxwright.crds.broker import CA_NAME, Refused
from boxwright.crds.core import Secret
from boxwright.crds.network import BoxSecret
from boxwright.kube import Cluster
from boxwright.operator.broker.egress_secrets import read_egress_secrets


@pytest.fixture
async def read(control_plane, namespace):
    """The test's namespace doubles as the system's."""

    async def store(name, data, **annotations):
        metadata = {"name": name, "namespace": namespace, "annotations": annotations}
        await kube.create(Secret(metadata=metadata, data={key: base64.b64encode(each) for key, each in data.items()}))

    async def read(*hosts, opted_in=None, value=b"dummy\n", of=namespace, **reference):
        if opted_in is not None:
            await store("api", {"token": value}, **{"boxwright.dev/hosts": opted_in})
        wanted = BoxSecret(env="KEY", secret_key_ref={"name": "api", "key": "token", **reference}, hosts=hosts)
        box = Box(metadata={"name": "box", "namespace": of}, spec={"secrets": [wanted]})
        return await read_egress_secrets(kube, box, namespace)

    async with await Cluster.connect(control_plane.kubeconfig) as kube:
        await store(CA_NAME, {"tls.key": b"dummy key"})
        yield read


async def test_a_secret_goes_to_hosts_that_its_annotation_covers(read):
    hosts = ["A.test:8443", "x.b.test", "*.y.b.test", "c.test:443"]
    resolved = await read(*hosts, opted_in="a.test, *.b.test 192.0.2.1:5000,c.test:443")
    assert [(each.env, each.value, each.hosts) for each in resolved.secrets] == [("KEY", "dummy", hosts)]
    assert "dummy" not in repr(resolved)


@pytest.mark.parametrize(
    ("opted_in", "host"),
    [
        ("", "a.test"),
        ("a.test", "*.a.test"),
        ("*.a.test", "a.test"),
        ("a.test:443", "a.test"),
        ("*.x.a.test", "*.a.test"),
    ],
)
async def test_a_refusal_gives_the_command_that_opts_in(read, opted_in, host):
    with pytest.raises(Refused, match="kubectl annotate") as refusal:
        await read(host, opted_in=opted_in, optional=True)
    assert f"boxwright.dev/hosts={opted_in},{host}".replace("=,", "=") in refusal.value.message


@pytest.mark.parametrize("value", [b"", b"dummy\r\nX-Other: 1", b"dummy\xff", b"dummy" * 2000])
async def test_a_value_that_fits_no_header_is_refused_and_not_quoted(read, value):
    with pytest.raises(Refused, match="cannot go into an HTTP header") as refusal:
        await read("a.test", opted_in="a.test", value=value)
    assert "dummy" not in refusal.value.message


async def test_a_missing_secret_is_refused_unless_optional(read):
    with pytest.raises(Refused, match="There is no Secret api"):
        await read("a.test")
    assert (await read("a.test", optional=True)).secrets == []


async def test_each_namespace_has_its_own_lasting_authority(read):
    one, again, other = [(await read("a.test", optional=True, of=name)).authority_seed for name in "aab"]
    assert one == again != other
