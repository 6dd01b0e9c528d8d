"""Which boxes a spare suits, and which nodes keep how many."""

import pytest

from boxwright.crds.box import Box, BoxSpec
from boxwright.crds.image import Image
from boxwright.crds.likeness import likeness
from boxwright.crds.resource import ready
from boxwright.crds.warmth import Start
from boxwright.operator.boxes.placement import place
from boxwright.operator.images.spares import with_spares
from boxwright.operator.view import View
from tests.test_operator.test_placement import IMAGES, TEMPLATE, candidate

PLAIN = IMAGES["amd64"]
START = Start(command=["serve"], readiness={"port": 80})
WITH_APP = PLAIN.replace(start=START)
POOL = {"imageUid": "u", "generation": 1, "digest": "index", "size": "small", "likeness": likeness(PLAIN, BoxSpec())}


@pytest.mark.parametrize(
    ("spec", "suits_plain", "suits_app"),
    [
        ({"env": [{"name": "A", "value": "b"}], "resources": {"cpus": 1}, "readiness": {"port": 1}}, True, True),
        ({"command": ["other"]}, True, False),
        ({"command": []}, True, False),
        ({"user": "1000"}, True, False),
        ({"workingDir": "/app"}, True, False),
        ({"imageEnv": False}, True, False),
        ({"restartPolicy": "Always"}, True, False),
        ({"resources": {"pids": 10}}, True, False),
        ({"security": {"capabilities": {"drop": ["ALL"]}}}, True, False),
        ({"resources": {"disk": "5Gi"}}, False, False),
        ({"volumes": [{"name": "data", "mountPath": "/data"}]}, False, False),
    ],
)
def test_a_spare_suits_only_boxes_that_ask_for_what_it_has_settled(spec, suits_plain, suits_app):
    for image, suits in ((PLAIN, suits_plain), (WITH_APP, suits_app)):
        placed = Box(spec=spec, status={"image": image})
        assert likeness(image, placed.spec) == likeness(image, BoxSpec(**spec))
        assert (likeness(image, placed.spec) == likeness(image, BoxSpec())) == suits


def test_placement_prefers_a_spare_that_is_the_box_s_to_take():
    box, other = Box(metadata={"namespace": "team", "uid": "box"}), candidate("a", templates=[TEMPLATE])

    def chosen(promised=None, **pool):
        keeper = candidate("b", pools=[POOL | {"ready": 1} | pool])._replace(promised=promised or {})
        return place(box, IMAGES, [other, keeper]).node

    assert chosen() == chosen(namespace="team") == chosen({"box": POOL["likeness"]}) == "b"
    assert chosen(namespace="strangers") == chosen(ready=0) == chosen({"earlier": POOL["likeness"]}) == "a"


def status_of(spec, *candidates):
    view = View()
    for each in candidates:
        view.nodes.put(each.node.replace(metadata=each.node.metadata.replace(resource_version="1")))
        view.leases.put(each.report.lease(each.node.name, "system"))
    version = {"reference": "app", "repository": "r.test/app", "digest": "index", "manifests": {"amd64": "amd64"}}
    status = {"digest": "index", "versions": [version], "nodeName": "c", "conditions": ready("Pulled")}
    image = Image(metadata={"uid": "u", "generation": 1}, spec={"reference": "app", **spec}, status=status)
    return with_spares(image.status, image, view)


@pytest.mark.parametrize(("count", "shares"), [(0, {}), (1, {"c": 1}), (5, {"c": 3, "a": 2})])
async def test_the_count_is_dealt_out_among_the_nodes_that_would_get_boxes(count, shares):
    shunned = [
        candidate("cordoned", spec={"unschedulable": True}),
        candidate("tainted", spec={"taints": [{"key": "a", "effect": "NoSchedule"}]}),
        candidate("arm", architecture="arm64"),
    ]
    status = status_of({"warm": [{"count": count}]}, candidate("a"), candidate("c"), *shunned)
    assert {each.node_name: each.count for each in status.warm} == shares


@pytest.mark.parametrize(
    ("pool", "reason"),
    [
        ({}, "Starting"),
        ({"isPrepared": True}, "Pulled"),
        ({"isPrepared": True, "generation": 0}, "Starting"),
        ({"failure": "StartCommandFailed"}, "StartCommandFailed"),
        ({"failure": "StartCommandFailed", "digest": "older"}, "Starting"),
    ],
)
async def test_an_image_is_ready_once_its_present_start_has_passed(pool, reason):
    assert status_of({"start": START}, candidate("c", pools=[POOL | pool])).condition("Ready").reason == reason
