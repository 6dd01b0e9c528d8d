import pytest

from boxwright.crds.core import Event
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import READY
from boxwright.operator.images import login_reconciler
from boxwright.registry.errors import Reason
from tests.support.registry import PASSWORD, run_registry
from tests.support.waiting import eventually_async


async def test_the_status_follows_the_secret_the_ca_and_the_registry(operator, tmp_path, monkeypatch):
    monkeypatch.setattr(login_reconciler, "ACCEPTED_SECONDS", 0.1)
    seen = []

    async def until(reason):
        seen.append(await operator.until(RegistryLogin, "login", reason))

    with run_registry(tmp_path / "private", auth=True, tls=True) as private:
        spec = {"host": private.host, "secretRef": {"name": "password"}}
        operator.apply("RegistryLogin", "login", **spec)
        await until(Reason.SECRET_MISSING)
        operator.apply_secret(hosts="elsewhere.test")
        await until(Reason.SECRET_REFUSED)
        operator.apply_secret(hosts=private.host, password="s3cret-but-wrong")
        await until(Reason.BAD_CERTIFICATE)
        operator.apply("RegistryLogin", "login", **spec, ca=private.ca)
        await until(Reason.UNAUTHORIZED)
        operator.apply_secret(hosts=private.host)
        await until("LoggedIn")
    await until(Reason.UNREACHABLE)
    assert [login.status.holds(READY) for login in seen] == [False] * 4 + [True, False]

    async def all_events():
        events = await operator.admin.list(Event, operator.namespace)
        return len(events) >= len(seen) and events

    assert "s3cret" not in "".join(obj.model_dump_json() for obj in (*seen, *await eventually_async(all_events)))


async def test_deletion_waits_for_the_boxes_that_pull_through_it(operator, registry, push):
    push("team/app:1")
    whole, team = await operator.log_in("whole"), await operator.log_in("team", repositoryPrefix="team")
    box = await operator.place_box("my-box", image=f"{registry.host}/team/app:1")
    for login in (whole, team):
        await operator.admin.delete(login)
    await eventually_async(lambda: operator.view.logins.get(whole.key) is None)
    assert "my-box" in (await operator.until(RegistryLogin, "team", "InUse")).status.condition(READY).message
    assert (await operator.resolver.source(box.namespace, box.status.image)).endpoints[0].password == PASSWORD
    assert await operator.outcome(image=box.spec.image) is Reason.BAD_CERTIFICATE  # No new box gets to use it.
    await operator.admin.delete(box)
    await eventually_async(lambda: operator.view.logins.get(team.key) is None)


async def test_a_replacement_lets_a_login_go(operator, registry, push):
    push("app:1")
    old = await operator.log_in("old")
    await operator.place_box("box", image=f"{registry.host}/app:1")
    await operator.admin.delete(old)
    await operator.until(RegistryLogin, "old", "InUse")
    await operator.log_in("replacement")
    await eventually_async(lambda: operator.view.logins.get(old.key) is None)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"host": "https://a.test"}, "spec.host"),
        ({"host": "a.test/team"}, "spec.host"),
        ({"host": "dotless"}, "spec.host"),
        ({"host": "a.test", "repositoryPrefix": "team/*"}, "spec.repositoryPrefix"),
        ({"host": "a.test", "ca": "LS0tLS1CRUdJTg=="}, "spec.ca"),
        ({"host": "a.test", "ca": "-----BEGIN CERTIFICATE-----", "transport": "http"}, "spec.ca"),
    ],
)
def test_a_bad_login_is_refused_at_apply(control_plane, namespace, spec, field):
    login = {"apiVersion": "boxwright.dev/v1alpha1", "kind": "RegistryLogin", "metadata": {"name": "x"}, "spec": spec}
    result = control_plane.kubectl("create", "-n", namespace, "--dry-run=server", "-f", "-", input=login, check=False)
    assert result.returncode != 0
    assert field in result.stderr
