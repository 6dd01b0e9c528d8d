"""What the real API server makes of a Box, at apply and at each later edit."""

import random

import pytest
import yaml
from pydantic import ValidationError

from boxwright.crds.box import Box, BoxSpec
from boxwright.crds.units import GIB, MIB
from tests.support.examples import EXAMPLES


@pytest.fixture(scope="module")
def boxes(control_plane):
    with control_plane.fresh_namespace() as namespace:
        yield f"/apis/boxwright.dev/v1alpha1/namespaces/{namespace}/boxes"


@pytest.fixture
def send(control_plane, boxes):
    """Sends a spec as YAML text, so that the server's own parser reads it, as kubectl's would."""

    def send(spec, replacing=None):
        named = replacing and {key: replacing["metadata"][key] for key in ("name", "resourceVersion")}
        metadata = yaml.safe_dump(named or {"generateName": "box-"}, default_flow_style=True)
        return control_plane.api.http.request(
            "PUT" if named else "POST",
            f"{boxes}/{named['name']}" if named else boxes,
            content=f"apiVersion: boxwright.dev/v1alpha1\nkind: Box\nmetadata: {metadata}\nspec: {spec}\n",
            params={"fieldValidation": "Strict"},
            headers={"Content-Type": "application/yaml"},
        )

    return send


def accepted(response):
    assert response.is_success, response.json()["message"]
    return Box.model_validate(response.json())


def refusal(response):
    assert response.is_client_error, response.text
    return response.json()["message"]


@pytest.mark.parametrize("spec", ["{}", ""])
def test_an_empty_spec_is_a_small_box_that_does_not_look_healthy_yet(send, spec):
    response = send(spec)

    assert accepted(response).spec == BoxSpec()
    assert response.json()["status"] == {"observedGeneration": -1, "phase": "Pending"}


@pytest.mark.parametrize(
    ("spec", "read", "meaning"),
    [
        ("{resources: {memory: 0.5Gi}}", lambda spec: spec.shape.memory, 512 * MIB),
        ("{resources: {memory: 1G}}", lambda spec: spec.shape.memory, 954 * MIB),
        ("{resources: {disk: 1073741824}}", lambda spec: spec.shape.disk, GIB),
        ("{user: 1000}", lambda spec: spec.user, "1000"),
        ("{user: 0}", lambda spec: spec.user, "0"),
        ("{user: 1000:30}", lambda spec: spec.user, "1000:30"),
        ("{restartToken: 2}", lambda spec: spec.restart_token, "2"),
        ("{command: []}", lambda spec: spec.command, []),
        ("{execs: [{name: a, command: [x], timeout: 1h30m}]}", lambda spec: spec.execs[0].timeout, 5400),
        ("{execs: [{name: a, command: [x], timeout: 90}]}", lambda spec: spec.execs[0].timeout, 90),
        ("{files: [{path: /a, content: '', mode: 0755}]}", lambda spec: spec.files[0].mode, 0o755),
        ("{files: [{path: /a, content: '', mode: '0755'}]}", lambda spec: spec.files[0].mode, 0o755),
        ("{files: [{path: /a, content: ''}]}", lambda spec: spec.files[0].mode, 0o644),
    ],
)
def test_what_people_type_works(send, spec, read, meaning):
    assert read(accepted(send(spec)).spec) == meaning


@pytest.mark.parametrize(
    ("spec", "field", "hint"),
    [
        ("{resources: {memory: 512m}}", "spec.resources.memory", "512Mi"),
        ("{resources: {memory: 1GB}}", "spec.resources.memory", "with no B"),
        ("{resources: {memory: 512}}", "spec.resources.memory", "at least 128Mi"),
        ("{resources: {disk: 1Mi}}", "spec.resources.disk", "at least 64Mi"),
        ("{resources: {cpus: 0.5}}", "spec.resources.cpus", "integer"),
        ("{resources: {cpus: 0}}", "spec.resources.cpus", "greater than or equal to 1"),
        ("{size: huge}", "spec.size", '"medium"'),
        ("{state: Asleep}", "spec.state", '"Stopped"'),
        ("{image: a, imageRef: {name: b}}", "spec", "set only one of"),
        ("{forkRef: {name: a}, reset: {token: 1, pull: true}}", "spec.reset.pull", "no image to pull"),
        ("{image: 'https://registry.test/a'}", "spec.image", "no scheme"),
        ("{image: ''}", "spec.image", "such as"),
        ("{command: ls -l}", "spec.command", "array"),
        ("{command: [sleep, 5]}", "spec.command[1]", "string"),
        ('{command: ["a\\0b"]}', "spec.command[0]", "should match"),
        ("{workingDir: app}", "spec.workingDir", "absolute"),
        ("{user: -1}", "spec.user", "1000:1000"),
        ("{env: [{name: A, value: 8080}]}", "spec.env[0].value", "string"),
        ("{env: [{name: A, value: yes}]}", "spec.env[0].value", "string"),
        ("{env: [{name: A=B}]}", "spec.env[0].name", "should match"),
        ("{env: [{name: A, valueFrom: {}}]}", "spec.env[0].valueFrom", "exactly one"),
        ("{env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}", "fieldRef.fieldPath", "should match"),
        ("{files: [{path: a, content: x}]}", "spec.files[0].path", "absolute"),
        ("{files: [{path: /a/, content: x}]}", "spec.files[0].path", "not a folder"),
        ("{files: [{path: /a}]}", "spec.files[0]", "exactly one"),
        ("{files: [{path: /a, content: x, mode: 755}]}", "spec.files[0].mode", "in quotes"),
        ("{files: [{path: /a, content: x, mode: 400}]}", "spec.files[0].mode", "in quotes"),
        ("{files: [{path: /a, content: x}, {path: /a, content: z}]}", "spec.files[1]", "Duplicate"),
        ("{execs: [{name: a, command: [x]}, {name: a, command: [z]}]}", "spec.execs[1]", "Duplicate"),
        ("{execs: [{name: a, command: []}]}", "spec.execs[0].command", "at least 1"),
        ("{execs: [{name: a, command: [x], timeout: 5 minutes}]}", "spec.execs[0].timeout", "1h30m"),
        ("{execs: [{name: a, command: [x], timeout: 0s}]}", "spec.execs[0].timeout", "above zero"),
        ("{readiness: {}}", "spec.readiness", "exactly one"),
        ("{security: {capabilities: {add: [CAP_NET_ADMIN]}}}", "capabilities.add[0]", '"NET_ADMIN"'),
        ("{tolerations: [{value: a}]}", "spec.tolerations[0]", "Exists"),
        ("{imgae: a}", "spec.imgae", "unknown field"),
    ],
)
def test_a_mistake_is_refused_naming_the_field(send, spec, field, hint):
    message = refusal(send(spec))

    assert field in message
    assert hint in message


def test_files_are_limited_in_total(send):
    files = ", ".join(f"{{path: /{name}, content: {'x' * 300_000}}}" for name in "ab")

    assert "ConfigMap" in refusal(send(f"{{files: [{files}]}}"))


A, B = "{name: a, command: [x]}", "{name: b, command: [x]}"


@pytest.mark.parametrize(
    ("before", "after", "field"),
    [
        ("{image: a}", "{image: b}", "spec.image"),
        ("{image: a}", "{}", "spec.image"),
        ("{}", "{imageRef: {name: a}}", "spec.imageRef"),
        ("{size: medium}", "{size: small}", "spec.resources.disk"),
        ("{resources: {disk: 5Gi}}", "{}", "spec.resources.disk"),
        ("{}", "{resources: {disk: 4G}}", "spec.resources.disk"),
        (f"{{execs: [{A}]}}", "{}", "spec.execs"),
        (f"{{execs: [{A}, {B}]}}", f"{{execs: [{A}]}}", "spec.execs"),
        (f"{{execs: [{A}]}}", f"{{execs: [{B}, {A}]}}", "spec.execs"),
        (f"{{execs: [{A}]}}", "{execs: [{name: a, command: [z]}]}", "spec.execs"),
    ],
)
def test_an_edit_that_would_lose_data_or_history_is_refused(send, before, after, field):
    assert field in refusal(send(after, replacing=send(before).json()))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{size: medium}", "{size: small, resources: {disk: 16Gi}}"),
        ("{}", "{size: large, state: Stopped}"),
        ("{}", f"{{execs: [{A}]}}"),
        (f"{{execs: [{A}]}}", f"{{execs: [{A}, {B}]}}"),
    ],
)
def test_other_edits_are_accepted(send, before, after):
    assert accepted(send(after, replacing=send(before).json())).metadata.generation == 2


def test_the_most_execs_can_be_reached_by_appending(send):
    env = ", ".join(f"{{name: V{index}, value: v}}" for index in range(30))
    entries = [f"{{name: e{index}, command: [x], timeout: 1s, env: [{env}]}}" for index in range(129)]
    box = send(f"{{execs: [{', '.join(entries[:127])}]}}").json()

    assert "at most 128" in refusal(send(f"{{execs: [{', '.join(entries)}]}}", replacing=box))
    assert len(accepted(send(f"{{execs: [{', '.join(entries[:128])}]}}", replacing=box)).spec.execs) == 128


def test_the_models_can_read_whatever_the_server_accepts(send):
    """Or a Box would be stored that no controller can act on."""
    chance = random.Random(2)
    pieces = ["0", "1", "7", "256", "644", ".", "5", "Mi", "G", "m", "s", "h", "o", ":", " ", "\\n", "-", "e"]
    templates = [
        "{resources: {disk: %s}}",
        "{user: %s}",
        "{files: [{path: /a, content: x, mode: %s}]}",
        "{execs: [{name: a, command: [x], timeout: %s}]}",
        "{env: [{name: %s}]}",
    ]
    stored = 0
    for _ in range(400):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 3)))
        response = send(chance.choice(templates) % chance.choice([text, f'"{text}"']))
        if response.is_success:
            stored += 1
            try:
                Box.model_validate(response.json())
            except ValidationError as error:
                pytest.fail(f"{response.json()['spec']}: {error}")
    assert stored > 40


def test_unusual_spaces_in_a_variable_name_are_readable(send):
    assert accepted(send('{env: [{name: "A\\u00a0B"}]}')).spec.env[0].name == "A\u00a0B"


def test_kubectl_lists_boxes_in_the_category(control_plane, namespace):
    manifest = "apiVersion: boxwright.dev/v1alpha1\r\nkind: Box\r\nmetadata:\r\n  name: crlf\r\nspec:\r\n  user: 7\r\n"
    control_plane.kubectl("apply", "-n", namespace, "-f", "-", input=manifest)

    header, row = control_plane.kubectl("get", "boxwright", "-n", namespace).stdout.splitlines()
    assert header.split() == ["NAME", "READY", "PHASE", "REASON", "NODE", "AGE"]
    assert "Pending" in row


@pytest.mark.parametrize("example", ["box", "volume", "webhook"])
def test_the_examples_are_accepted(control_plane, example):
    control_plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", str(EXAMPLES / f"{example}.yaml"))
