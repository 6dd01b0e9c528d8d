import re
import subprocess
import sys
from pathlib import Path

import pytest

from boxwright.sdk.errors import BuildFailedError
from tests.support import images
from tests.support.examples import run_example
from tests.support.waiting import eventually
from tests.test_presets.test_builder.conftest import SMALL

APP = """\
ARG BASE
FROM ${BASE}
RUN touch /early
COPY . /app/
ARG WORD
RUN echo "says $WORD" | tee /word && [ "$WORD" != wrong ]
"""
WORD = """it's "$(x)" = a, b"""


def shell(client, image, command, **spec):
    with client.boxes.create(image_ref=image, **spec) as box:
        return box.exec(command).check().stdout


def ready(cluster, name):
    image = cluster.get("images", name, "default")
    conditions = {each["type"]: each for each in image["status"]["conditions"]}
    assert image["status"]["observedGeneration"] == image["metadata"]["generation"]
    assert conditions["Reconciling"]["status"] == "False", conditions
    return conditions["Ready"]


def builders(client):
    return list(client.boxes.list(labels="boxwright.dev/build-of"))


def test_a_folder_is_built_cached_and_kept_through_a_failure(cluster, client, busybox, tmp_path):
    for name, text in {"Dockerfile": APP, ".dockerignore": "*.key\nDockerfile", "a.key": "", "main": "one"}.items():
        (tmp_path / name).write_text(text)

    def build(word, lines):
        return client.images.build("app", tmp_path, args={"BASE": busybox, "WORD": word}, on_log=lines.append, **SMALL)

    first = build(WORD, lines := [])
    assert f"says {WORD}" in lines
    assert first.build.place == "node"
    assert "only there" in ready(cluster, "app")["message"]
    assert shell(client, "app", "cat /word; ls -A /app") == f"says {WORD}\nmain\n"

    (tmp_path / "a.key").write_text("no part of it")
    assert build(WORD, lines := []).build.id == first.build.id
    assert lines == []

    program, variables = Path(sys.executable).with_name("boxwright"), {"KUBECONFIG": str(cluster.kubeconfig)}
    options = ["-t", "app", "--size=small", f"--build-arg=BASE={busybox}", "--build-arg=WORD=wrong"]
    said = subprocess.run(
        [program, "image", "build", tmp_path, *options], env=variables, capture_output=True, text=True
    )
    assert said.returncode == 1
    assert said.stderr.count("Using cache") == 3
    assert re.search(r"says wrong.*failed at STEP 5/5: RUN echo .*exit status 1.*last good image", said.stderr, re.S)
    assert "says wrong" in client.images.logs("app")
    assert shell(client, "app", "cat /word") == f"says {WORD}\n"
    eventually(lambda: not builders(client))

    client.images.remove("app")
    eventually(lambda: not [each for each in client.volumes.list() if each.name.startswith("app-")])


def test_a_manifest_builds_on_a_loaded_image_through_a_restart_and_is_pushed(cluster, client, registry, tmp_path):
    layout = images.write_layout(tmp_path / "layout", images.Image([images.busybox(), [images.file("tool", "a ")]]))
    subprocess.run(["tar", "-C", layout.folder, "-cf", tmp_path / "tools.tar", "."], check=True)
    client.images.load(tmp_path / "tools.tar", "tools")
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": "c"}}, "default")
    build = {
        "dockerfile": "FROM tools\nCOPY . /in/\nRUN echo waiting && while [ ! -e /go ]; do sleep 0.5; done\n",
        "files": [{"path": "b", "content": "b "}, {"path": "sub/c", "configMapKeyRef": {"name": "c", "key": "k"}}],
        "push": f"{registry.host}/out/site:1",
        "egress": {"mode": "None"},
        "cacheSize": 0,
        **SMALL,
    }
    manifest = {"apiVersion": "boxwright.dev/v1alpha1", "metadata": {"name": "site"}}
    cluster.apply({**manifest, "kind": "Image", "spec": {"build": build}}, "default")
    cluster.apply({**manifest, "kind": "Box", "spec": {"imageRef": {"name": "site"}}}, "default")

    assert "waiting" in client.images.logs("site")
    waiting = {each["type"]: each for each in cluster.get("boxes", "site", "default")["status"]["conditions"]}
    assert (waiting["Ready"]["reason"], waiting["Stalled"]["status"]) == ("ImageBuilding", "False")
    name = cluster.get("images", "site", "default")["status"]["build"]["box"]
    before = cluster.get("boxes", name, "default")
    assert before["spec"]["network"]["egress"]["mode"] == "None"
    cluster.kill("gateway")
    cluster.start("gateway")
    builder = client.boxes.ref(name)
    builder.exec('touch "/proc/$(pgrep -f "^/bin/sh -c echo waiting")/root/go"').check()

    assert eventually(lambda: ready(cluster, "site"))["status"] == "True"
    assert list(client.images.logs("site")).count("waiting") == 1
    image = client.images.get("site")
    assert (image.build.place, image.repository) == ("registry", f"{registry.host}/out/site")
    assert "PUT /v2/out/site/manifests/1" in registry.requests()
    box = client.boxes.connect("site")
    assert box.exec("cat /tool /in/b /in/sub/c").stdout == "a b c"
    box.delete()


def test_an_image_goes_when_its_build_has_run_out_of_time_and_its_ttl_too(cluster, client):
    with pytest.raises(BuildFailedError, match="timeout of 1s"):
        client.images.build("brief", dockerfile="FROM scratch", timeout="1s", ttl="3s", node_selector={"no": "such"})
    eventually(lambda: cluster.get("images", "brief", "default") is None)
    eventually(lambda: not builders(client))


def test_a_privileged_box_runs_a_container_with_a_network_of_its_own(cluster):
    assert run_example("containers.py", cluster).startswith("inner is process 1, at 10.88.")
