"""Keys, registry logins, images, and finding the cluster."""

from tests.support.images import Image, file, write_layout
from tests.support.registry import PASSWORD, USERNAME, run_registry
from tests.test_cli.conftest import Cli


def test_a_key_made_with_a_kubeconfig(cli, cluster, workspace):
    admin, account = (
        ["--kubeconfig", cluster.kubeconfig, "-n", workspace.namespace],
        cluster.new_account(workspace.namespace),
    )
    key = cli.text(*admin, "key", "create", "robot", "--service-account", account).strip()
    assert Cli({**cli.environment, "BOXWRIGHT_API_KEY": key}).text("whoami").endswith(f":{account}\n")
    listing = cli.text("key", "ls", *admin)
    assert (key[:12] in listing, key in listing) == (True, False)
    cli("key", "rm", "robot", *admin)
    assert cluster.get("apikeys", "robot", workspace.namespace) is None


def test_without_credentials_the_error_says_what_to_set(cli):
    nobody = Cli({**cli.environment, "BOXWRIGHT_URL": "", "BOXWRIGHT_API_KEY": ""})
    assert "BOXWRIGHT_API_KEY" in nobody.complaint("ls")


def test_login_pull_and_logout(cli, client, tmp_path):
    with run_registry(tmp_path / "registry", auth=True) as registry:
        reference = registry.push(write_layout(tmp_path / "layout", Image([[file("cli")]])), "team/tool:1")
        login = [f"{registry.host}/team", "-u", USERNAME, "--password-stdin", "--plain-http"]
        cli("login", *login, input=f"{PASSWORD}\n".encode())
        assert f"{registry.host}/team" in cli.text("logins")
        assert cli.text("image", "pull", reference, "--name", "tool") == "tool\n"
        assert ["tool", reference] in [line.split()[:2] for line in cli.text("image", "ls").splitlines()]
        cli("image", "rm", "tool")
        cli("logout", f"{registry.host}/team")
    assert registry.host not in [each.registry_host for each in client.registries.list()]
