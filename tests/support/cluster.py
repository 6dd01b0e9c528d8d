"""A test's handle on a real cluster in a temporary home."""

import json
import secrets
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import yaml

from boxwright.api.credentials import API_KEYS_PATH, new_api_key
from boxwright.crds.broker import AUDIENCE, NODE_ACCOUNT
from boxwright.local.control_plane import SYSTEM_NAMESPACE
from boxwright.local.home import Home, default_cache
from boxwright.local.programs import ensure_programs


@contextmanager
def temporary_home():
    # Not under pytest's own folder, which a VMM that runs as another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="boxwright-") as folder:
        Path(folder).chmod(0o711)
        home = Home(Path(folder, "home"))
        home.create()
        yield home


class Kubernetes:
    """Acts as the cluster's administrator."""

    def __init__(self, home, control_plane):
        self.home = home
        self.kubeconfig = home.kubeconfig
        self.server = control_plane.server
        self.api = control_plane.api
        self.token = control_plane.token
        self.register_node = control_plane.register_node
        self._control_plane = control_plane
        self._kubectl = ensure_programs(default_cache()) / "kubectl"

    def kubectl(self, *arguments, input=None, check=True, kubeconfig=None):
        """Run kubectl and return the finished process. `input` is text, or an object to send as JSON."""
        command = [self._kubectl, f"--kubeconfig={kubeconfig or self.kubeconfig}"]
        command += [f"--cache-dir={self.home.private('kubectl')}", *arguments]
        text = input if isinstance(input, str) else json.dumps(input)
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        assert not check or result.returncode == 0, f"kubectl {arguments}: {result.stderr}"
        return result

    def apply(self, manifest, namespace=None):
        """Server-side apply of one object, as a dict or YAML. Much quicker than kubectl."""
        manifest = yaml.safe_load(manifest) if isinstance(manifest, str) else manifest
        placement = {"namespace": namespace} if namespace else {}
        return self.api.apply({**manifest, "metadata": {**manifest["metadata"], **placement}})

    def get(self, plural, name, namespace):
        """One of Boxwright's objects, or None."""
        return self.api.get(f"/apis/boxwright.dev/v1alpha1/namespaces/{namespace}/{plural}/{name}")

    def kubeconfig_for(self, account, namespace=SYSTEM_NAMESPACE, *, node=None):
        path = self.home.private("credentials") / f"test-{namespace}-{account}-{node}.kubeconfig"
        return self._control_plane.write_kubeconfig(path, {"token": self.token(account, namespace, node=node)})

    def new_account(self, namespace, rules=None):
        """A new ServiceAccount's name. It has those RBAC rules or, without any, may use boxes and make Secrets."""
        metadata = {"name": f"user-{secrets.token_hex(4)}"}
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": metadata}
        if rules is None:
            rules = self.api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/boxwright-edit")["rules"]
            rules.append({"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", **metadata}
        subjects = [{"kind": "ServiceAccount", "namespace": namespace, **metadata}]
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, namespace)
        self.apply({**rbac, "kind": "Role", "rules": rules}, namespace)
        self.apply({**rbac, "kind": "RoleBinding", "roleRef": role, "subjects": subjects}, namespace)
        return metadata["name"]

    def new_api_key(self, namespace, account=None):
        """A key for that account or a new one. The ApiKey has the account's name."""
        account = account or self.new_account(namespace)
        token, key = new_api_key(account, namespace, account)
        self.api.create(API_KEYS_PATH.format(namespace=namespace), key.manifest())
        return token

    def node_token(self, node):
        """What the agent of this node shows to the broker. The Node is made if it is missing."""
        self.register_node(node)
        return self.token(NODE_ACCOUNT, audience=AUDIENCE, node=node)

    @contextmanager
    def fresh_namespace(self):
        name = self.api.create("/api/v1/namespaces", {"metadata": {"generateName": "test-"}})["metadata"]["name"]
        yield name
        self.api.http.delete(f"/api/v1/namespaces/{name}")
