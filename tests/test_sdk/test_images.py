"""Images and registry logins, with a registry on loopback."""

import shutil

import pytest

from boxwright.sdk import errors
from tests.support.images import Image, busybox, file, write_layout
from tests.support.registry import PASSWORD, USERNAME, run_registry


def test_log_in_pull_alias_and_remove(client, tmp_path):
    with run_registry(tmp_path / "registry", auth=True) as registry:
        layout = write_layout(tmp_path / "layout", Image([[file("hello", "pulled")]]))
        reference = registry.push(layout, "team/app:1")
        login = client.registries.add(registry.host, username=USERNAME, password=PASSWORD, transport="http")
        assert [(each.id, each.username) for each in client.registries.list()] == [(login.id, USERNAME)]
        with pytest.raises(errors.ImagePullError):
            client.images.pull(f"{registry.host}/team/missing:1", name="missing")

        image = client.images.pull(reference, name="app")
        assert (image.id, image.ready) == (layout.digest, True)
        assert client.images.get(reference).name == "app"
        client.images.add_alias("app", "stable")
        assert client.images.get("app").aliases == ["stable"]
        assert {"app", "base"} <= {each.name for each in client.images.list()}
        assert client.images.usage().count >= 1

        client.images.remove_alias("app", "stable")
        client.images.remove("app")
        client.registries.remove(login.id)
    with pytest.raises(errors.NotFoundError):
        client.images.get("app")


def test_a_box_runs_a_loaded_archive(one_client, tmp_path):
    layout = write_layout(tmp_path / "layout", Image([busybox(), [file("hello", "loaded")]], env=["PATH=/bin"]))
    image = one_client.images.load(shutil.make_archive(tmp_path / "image", "gztar", layout.folder), "loaded")
    with one_client.boxes.create(image_ref=image.name) as box:
        assert box.exec(["cat", "/hello"]).stdout == "loaded"
