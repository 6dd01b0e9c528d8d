"""The operator's part of a build. The test reports in a gateway's place."""

from boxwright.crds.build import BuildStatus
from boxwright.crds.image import Image
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import READY, now
from boxwright.kube.cluster import path_of

BASE = "team/base:1"


def building(operator, name="app", base=None, refresh_token=None, **build):
    dockerfile = f"FROM {base or f'{operator.registry.host}/{BASE}'}"
    operator.apply("Image", name, build={"dockerfile": dockerfile, **build}, refreshToken=refresh_token or "0")


async def planned(operator, generation):
    return (await operator.until(Image, "app", where=lambda status: status.plan.generation == generation)).status.plan


async def finish(operator, image, digit=None):
    """Without a digit for its result's digest, it fails."""
    reference = f"bucket.boxwright.local/{image.namespace}/amd64@sha256:{digit * 64}" if digit else image.reference
    fields = {"box": "b", "driver": "d", "started_at": now(), "held_until": now(), "message": "at step 2"}
    build = BuildStatus(
        id=image.status.plan.id, phase="Succeeded" if digit else "Failed", reference=reference, **fields
    )
    await operator.admin.connection.call(
        "PATCH",
        f"{path_of(Image, image.namespace, image.name)}/status",
        body={"status": {"build": build.to_json()}},
        content_type="application/merge-patch+json",
    )
    return await operator.until(Image, image.name, "NoNodes" if digit else "BuildFailed")


async def test_a_build_is_asked_for_only_when_an_input_has_changed_or_the_last_one_failed(operator, push):
    digest = push(BASE)
    await operator.log_in()
    building(operator)
    first = await operator.until(Image, "app", "Building")
    assert [base.version.digest for base in first.status.plan.bases] == [digest]
    assert await operator.outcome(image_ref={"name": "app"}) == "ImageBuilding"
    await finish(operator, first, "1")

    building(operator, refresh_token="1", size="large")
    assert (await planned(operator, 2)).id == first.status.plan.id
    moved = push(BASE)
    await operator.start()
    building(operator, refresh_token="1")
    assert (await planned(operator, 3)).id == first.status.plan.id

    building(operator, refresh_token="2")
    second = await operator.until(Image, "app", "Building")
    assert second.status.plan.bases[0].version.digest == moved
    failed = await finish(operator, second)
    assert failed.status.condition(READY).message == "at step 2; boxes get the last good image"
    assert await operator.outcome(image_ref={"name": "app"}) == f"sha256:{'1' * 64}"
    building(operator, refresh_token="3")
    assert (await operator.until(Image, "app", "Building")).status.plan.id != second.status.plan.id


async def test_an_image_follows_the_one_that_it_is_built_on_but_never_in_a_circle(operator, other_namespace):
    building(operator, "tools", "scratch")
    tools = await operator.until(Image, "tools", "Building")
    building(operator, "app", "tools")
    await operator.until(Image, "app", "ImageBuilding")
    tools = await finish(operator, tools, "1")
    await finish(operator, await operator.until(Image, "app", "Building"), "2")
    assert await operator.outcome(other_namespace, image=tools.reference) == "ImageNotFound"

    building(operator, "tools", "scratch", args={"A": "b"})
    await finish(operator, await operator.until(Image, "tools", "Building"), "3")
    app = await operator.until(Image, "app", "Building")
    assert app.status.plan.bases[0].version.digest == f"sha256:{'3' * 64}"
    building(operator, "tools", "app")
    await operator.until(Image, "tools", "InvalidDockerfile")


async def test_no_registry_stands_in_for_a_base_that_was_deleted(operator, push):
    push("tools:latest")
    await operator.log_in(search=True)
    building(operator, "tools", "scratch")
    tools = await finish(operator, await operator.until(Image, "tools", "Building"), "1")
    building(operator, "app", "tools")
    built = await finish(operator, await operator.until(Image, "app", "Building"), "2")
    await operator.admin.delete(tools)
    app = await operator.until(Image, "app", "ImageNotFound")
    assert app.status.plan == built.status.plan
    assert await operator.outcome(image_ref={"name": "app"}) == f"sha256:{'2' * 64}"


async def test_a_base_takes_a_login_and_a_push_one_that_allows_it(operator, push):
    push(BASE)
    operator.apply("RegistryLogin", "login", host=operator.registry.host, transport="http")
    await operator.until(RegistryLogin, "login")
    building(operator)
    await operator.until(Image, "app", "RegistryUnauthorized")
    await operator.log_in()
    building(operator, push=f"{operator.registry.host}/team/app:1")
    await operator.until(Image, "app", "PushNotAllowed")
    await operator.log_in(push=True)
    await operator.until(Image, "app", "Building")


def test_writing_a_build_takes_the_right_to_make_a_box(control_plane, namespace):
    def write(resources, name, **spec):
        rules = [{"apiGroups": ["boxwright.dev"], "resources": resources, "verbs": ["get", "create", "patch"]}]
        kubeconfig = control_plane.kubeconfig_for(control_plane.new_account(namespace, rules), namespace)
        image = {"apiVersion": "boxwright.dev/v1alpha1", "kind": "Image", "metadata": {"name": name}, "spec": spec}
        options = {"input": image, "check": False, "kubeconfig": kubeconfig}
        return control_plane.kubectl("apply", "--validate=false", "-n", namespace, "-f", "-", **options).stderr

    build = {"dockerfile": "FROM scratch"}
    assert '"create" on boxes' in write(["images"], "app", build=build)
    assert write(["images", "boxes"], "app", build=build) == ""
    assert write(["images"], "app", build=build, refreshToken="1") == ""
    assert '"create" on boxes' in write(["images"], "app", build=build | {"args": {"A": "b"}})
    assert "exactly one of" in write(["images", "boxes"], "both", build=build, reference="a.test/b")
    assert "no .. in it" in write(["images", "boxes"], "up", build=build | {"files": [{"path": "../a", "content": ""}]})
