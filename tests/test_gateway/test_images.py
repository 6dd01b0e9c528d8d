import gzip
import subprocess
from urllib.parse import quote

import pytest

from tests.support.images import Image, busybox, file, write_layout
from tests.support.registry import PASSWORD, USERNAME, run_registry
from tests.support.waiting import eventually
from tests.test_gateway.rest import Rest


def archive(folder, transport, text="", **options):
    layout = write_layout(folder / "layout", Image([busybox(), [file("motd", text)]], **options))
    copy = ["skopeo", "--insecure-policy", "copy", f"oci:{layout.folder}:latest", f"{transport}:{folder}/out.tar"]
    subprocess.run(copy, check=True, capture_output=True)
    return (folder / "out.tar").read_bytes()


def test_a_loaded_image_runs_on_its_node_and_in_its_namespace_only(cluster, api, new_box, namespace, tmp_path):
    content = gzip.compress(archive(tmp_path, "docker-archive", "loaded"), 1)
    image = api.ok("POST", "images/load", params={"name": "mine"}, content=content)
    assert image["ready"]
    assert api.ok("POST", "images/mine/aliases", json={"alias": "stable"})["versions"][0]["aliases"] == ["stable"]

    box = new_box(spec={"imageRef": {"name": "stable"}})
    assert api.run(box, "cat /motd").stdout == b"loaded"
    (other_node,) = set(cluster.nodes) - {api.ok("GET", box)["details"]["nodeName"]}
    elsewhere = {"imageRef": {"name": "mine"}, "nodeSelector": {"kubernetes.io/hostname": other_node}}
    api.ok("POST", "boxes", json={"name": "elsewhere", "spec": elsewhere}, params={"wait": 0})
    eventually(lambda: "is not where the image was loaded" in api.get("boxes/elsewhere").text)
    with Rest(cluster.url, cluster.new_api_key(namespace), namespace) as neighbour:
        refusal = neighbour.refused("POST", "boxes", json={"image": image["reference"]})
        assert "not an image that was loaded in the namespace" in refusal["message"]

    assert "elsewhere" in api.refused("DELETE", "images/mine")["message"]
    for path in (box, "boxes/elsewhere"):
        api.ok("DELETE", path, params={"wait": 300})
    api.ok("DELETE", "images/mine")
    assert [each["name"] for each in api.ok("GET", "images")["images"] if not each["curated"]] == []


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_an_oci_archive_loads(api, tmp_path, compress):
    content = compress(archive(tmp_path, "oci-archive"))
    assert api.ok("POST", "images/load", params={"name": "oci", "wait": 0}, content=content)["name"] == "oci"
    api.ok("DELETE", "images/oci")


def test_a_bad_archive_leaves_nothing(cluster, api, tmp_path):
    foreign = archive(tmp_path, "docker-archive", architecture="s390x")
    for content, cause in ((b"junk" * 1000, "not an archive"), (foreign[:9999], "not an archive"), (foreign, "s390x")):
        error = api.refused("POST", "images/load", params={"name": "bad"}, content=content)
        assert error["code"] == "invalid_argument"
        assert cause in error["message"]
    assert api.refused("GET", "images/bad")["status"] == 404
    eventually(lambda: not [path for node in cluster.nodes for path in cluster.state_dir(node).glob("images/.*")])


def test_pulling_through_a_login(cluster, api, tmp_path):
    with run_registry(tmp_path / "registry", auth=True) as registry:
        layout = write_layout(tmp_path / "layout", Image([busybox()]))
        reference = registry.push(layout, "team/app:1")
        assert api.refused("POST", "images/pull", json={"reference": reference})["code"] == "image_pull_failed"

        wanted = {"registry_host": registry.host, "username": USERNAME, "password": PASSWORD, "transport": "http"}
        login = api.ok("POST", "images/registries", json=wanted)
        assert api.refused("POST", "images/registries", json=wanted)["code"] == "already_exists"
        eventually(lambda: api.ok("GET", "images/registries")["registries"][0]["ready"])
        assert "s3cret" not in api.get("images/registries").text

        image = api.ok("POST", "images/pull", json={"reference": reference})
        assert (image["id"], image["tag"], image["ready"]) == (layout.digest, "1", True)
        for name in (image["name"], reference, image["repository"]):
            assert api.ok("GET", f"images/{quote(name, safe='')}")["name"] == image["name"]
        assert api.ok("GET", "images/usage") == {"count": 1, "limit": 1000, "known_bytes": image["size_bytes"]}
        api.ok("POST", f"images/{image['name']}/aliases", json={"alias": "app"})
        api.ok("DELETE", f"images/{image['name']}/aliases/app")
        api.ok("DELETE", f"images/{image['name']}")
        api.ok("DELETE", f"images/registries/{login['id']}")
    eventually(lambda: not cluster.api.get(f"/api/v1/namespaces/{api.namespace}/secrets")["items"])


def test_a_password_takes_the_right_to_make_secrets(user):
    wanted = {"registry_host": "localhost:1", "username": "a", "password": "b"}
    error = user(("create", "registrylogins")).refused("POST", "images/registries", json=wanted)
    assert "may not create secrets" in error["message"]


def test_a_preset_is_listed_but_tells_nothing_of_other_namespaces(api, box):
    base = api.ok("GET", "images/base")
    assert (base["curated"], base["used_by"], base["used_by_count"]) == (True, [], 0)
    assert api.refused("DELETE", "images/base")["status"] == 403
