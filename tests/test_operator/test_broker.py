import base64

import pytest

from boxwright.crds.broker import CA_NAME, IN_GUEST_ANNOTATION
from boxwright.crds.core import ConfigMap, Secret
from boxwright.crds.image import Image
from boxwright.crds.image_source import ImageDestination
from boxwright.crds.inputs import InputFile
from boxwright.crds.resource import now
from boxwright.kube import Cluster
from boxwright.kube.cluster import path_of
from boxwright.node.broker import Broker, BrokerUnavailableError, Refused
from tests.support.waiting import eventually_async
from tests.test_operator.conftest import APP

OPTED_IN = {IN_GUEST_ANNOTATION: "true"}


@pytest.fixture
async def node(pool, operator):
    return await pool.node()


@pytest.fixture
def token_file(control_plane, node, tmp_path):
    path = tmp_path / "token"
    path.write_text(control_plane.node_token(node.name) + "\n")
    return path


@pytest.fixture
async def broker(control_plane, operator, node, token_file):
    async with await Cluster.connect(control_plane.kubeconfig_for("boxwright-node", node=node.name)) as agent:
        broker = Broker(agent, operator.settings, token_file)
        yield broker
        await broker.close()


@pytest.fixture
def put_secret(kube, namespace):
    def put(annotations, **values):
        metadata = {"name": "api", "namespace": namespace, "annotations": annotations}
        data = {key: base64.b64encode(value) for key, value in values.items()}
        return kube.apply(Secret(metadata=metadata, data=data), manager="test")

    return put


def variable(name, kind, source, key, **more):
    return {"name": name, "valueFrom": {f"{kind}KeyRef": {"name": source, "key": key, **more}}}


async def refusal(call):
    with pytest.raises(Refused) as caught:
        await call
    return caught.value


async def test_a_node_gets_the_values_that_its_box_names_and_no_others(pool, kube, broker, put_secret, namespace):
    await put_secret(OPTED_IN, token="sécret".encode(), other=b"unasked")
    every_byte = bytes(range(256))
    metadata = {"name": "app", "namespace": namespace}
    await kube.create(ConfigMap(metadata=metadata, data={"a": "1"}, binary_data={"b": base64.b64encode(every_byte)}))
    box = await pool.box(
        env=[
            variable("TOKEN", "secret", "api", "token"),
            {"name": "KEPT", "value": "default"},
            variable("KEPT", "secret", "absent", "key", optional=True),
        ],
        execs=[{"name": "e", "command": ["x"], "env": [variable("A", "configMap", "app", "a")]}],
        files=[
            {"path": "/b", "configMapKeyRef": {"name": "app", "key": "b"}},
            {"path": "/c", "configMapKeyRef": {"name": "app", "key": "c", "optional": True}},
        ],
    )

    box = await pool.until(box, "Placed")
    inputs = await broker.inputs(box, "env")

    assert inputs.env == {"TOKEN": "sécret", "KEPT": "default"}
    assert (await broker.inputs(box, "execs/e")).exec_env == {"e": {"A": "1"}}
    assert (await broker.inputs(box, "files")).files == [InputFile(path="/b", content=every_byte, mode=0o644)]
    assert "sécret" not in repr(inputs)


async def test_each_refusal_says_what_to_fix(pool, broker, put_secret, operator):
    box = await pool.until(await pool.box(env=[variable("TOKEN", "secret", "api", "token")]), "Placed")
    assert (await refusal(broker.inputs(box, "env"))).reason == "SecretNotFound"

    await put_secret({IN_GUEST_ANNOTATION: "false"}, token=b"hunter2")
    refused = await refusal(broker.inputs(box, "env"))
    assert refused.reason == "SecretNotAllowed"
    assert f"secret api {IN_GUEST_ANNOTATION}=true" in refused.message

    await put_secret(OPTED_IN, other=b"hunter2")
    assert (await refusal(broker.inputs(box, "env"))).message == "The Secret api has no key token."

    for unfit in (b"hunter2\0", b"hunter2\xff", b"hunter2" * 20_000):
        await put_secret(OPTED_IN, token=unfit)
        refused = await refusal(broker.inputs(box, "env"))
        assert refused.reason == "SecretInvalid"
        assert "hunter2" not in refused.message

    await put_secret(OPTED_IN, token=b"hunter2")
    assert (await broker.inputs(box, "env")).env == {"TOKEN": "hunter2"}
    assert "hunter2" not in operator.log.read_text()


async def test_optional_does_not_get_around_the_opt_in(pool, broker, put_secret):
    await put_secret({}, token=b"hunter2")
    box = await pool.until(await pool.box(env=[variable("T", "secret", "api", "token", optional=True)]), "Placed")

    assert (await refusal(broker.inputs(box, "env"))).reason == "SecretNotAllowed"


async def test_one_config_map_cannot_be_multiplied_without_limit(pool, kube, broker, namespace):
    await kube.create(ConfigMap(metadata={"name": "big", "namespace": namespace}, data={"a": "x" * 500_000}))
    files = [{"path": f"/{index}", "configMapKeyRef": {"name": "big", "key": "a"}} for index in range(40)]
    box = await pool.until(await pool.box(files=files), "Placed")

    assert (await refusal(broker.inputs(box, "files"))).reason == "InputsTooLarge"


async def test_a_node_learns_where_to_pull_its_boxes_and_images_from(pool, kube, broker, operator, node, namespace):
    box = await pool.until(await pool.box(), "Placed")
    assert (await broker.source(box)).layout == operator.layout.folder

    await pool.report(node, images=[box.status.image.to_json() | {"state": "Ready"}])
    await pool.until(await pool.box("after-the-report"), "Placed")
    await kube.create(Image(metadata={"name": "app", "namespace": namespace}, spec={"reference": APP}))
    (image,) = await eventually_async(lambda: kube.list(Image, namespace, fields={"status.nodeName": node.name}))
    assert (await broker.source(image)).layout == operator.layout.folder


async def test_a_node_learns_of_a_builds_bases_and_destination_only_while_it_has_the_builder(
    pool, kube, broker, operator, node, namespace
):
    spec = {"build": {"dockerfile": f"FROM {APP}"}}
    image = await pool.until(
        await kube.create(Image(metadata={"name": "app", "namespace": namespace}, spec=spec)), "Building"
    )
    base, moment = image.status.plan.bases[0].version, now().isoformat()
    claim = {"id": image.status.plan.id, "box": "b", "driver": "d", "startedAt": moment, "heldUntil": moment}

    async def report(phase, node_name):
        body = {"status": {"build": claim | {"phase": phase, "nodeName": node_name}}}
        path = f"{path_of(Image, namespace, 'app')}/status"
        await kube.connection.call("PATCH", path, body=body, content_type="application/merge-patch+json")

    await report("Building", node.name)
    image = await kube.get(Image, "app", namespace)
    assert (await broker.base(image, base)).layout == operator.layout.folder
    assert await broker.destination(image) == ImageDestination()
    with pytest.raises(BrokerUnavailableError, match="no such base"):
        await broker.base(image, base.replace(repository="layouts.test/other"))
    for phase, node_name in (("Building", "another"), ("Failed", node.name)):
        await report(phase, node_name)
        latest = await kube.get(Image, "app", namespace)
        for call in (broker.base(latest, base), broker.destination(latest)):
            with pytest.raises(BrokerUnavailableError, match="is not placed on"):
                await call


async def test_only_the_node_of_that_very_box_is_answered(control_plane, pool, kube, broker, token_file):
    unplaced = await pool.box("unplaced", resources={"cpus": 100})
    earlier = await pool.until(await pool.box(), "Placed")
    await kube.delete(earlier)
    box = await pool.until(await pool.box(), "Placed")

    for other in (unplaced, earlier):
        with pytest.raises(BrokerUnavailableError, match="is not placed on"):
            await broker.source(other)
    assert await broker.source(box)

    token_file.write_text(control_plane.node_token((await pool.node("b")).name))
    with pytest.raises(BrokerUnavailableError, match="is not placed on"):
        await broker.source(box)


async def test_only_a_node_agents_token_for_the_broker_will_do(control_plane, pool, broker, node, token_file):
    box = await pool.until(await pool.box(), "Placed")
    for token in (
        "",
        "nonsense",
        control_plane.token("boxwright-node", node=node.name),
        control_plane.token("boxwright-node", audience="boxwright"),
        control_plane.token("default", "default", audience="boxwright", node=node.name),
    ):
        token_file.write_text(token)
        with pytest.raises(BrokerUnavailableError, match="send a node agent's token"):
            await broker.source(box)


async def test_a_node_rides_out_an_outage_and_a_new_authority(pool, kube, broker, operator):
    box = await pool.until(await pool.box(env=[{"name": "A", "value": "1"}]), "Placed")
    assert await broker.source(box)

    operator.stop()
    try:
        assert (await broker.inputs(box, "env")).env == {"A": "1"}
        with pytest.raises(BrokerUnavailableError, match="cannot reach the operator"):
            await broker.source(box)
        await kube.delete(await kube.get(Secret, CA_NAME, "boxwright-system"))
    finally:
        operator.start()

    assert await broker.source(box)
