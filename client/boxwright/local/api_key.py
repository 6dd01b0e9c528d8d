"""The API key that `boxwright env` prints. It stands for a ServiceAccount that may edit and approve in `default`."""

import json

from boxwright.api.credentials import (
    API_KEY_VARIABLE,
    API_KEYS_PATH,
    URL_VARIABLE,
    api_key_spec,
    boxlite_variables,
    e2b_variables,
    new_api_key,
)
from boxwright.crds.tunnel_urls import TunnelUrls
from boxwright.local import host
from boxwright.local.api import AdminApi
from boxwright.local.home import Home, write_private

NAME, NAMESPACE = "boxwright-local", "default"

_RBAC = "rbac.authorization.k8s.io"


def ensure_api_key(home: Home, api: AdminApi, urls: TunnelUrls) -> None:
    """A key that has been revoked is replaced."""
    metadata = {"name": NAME, "namespace": NAMESPACE}
    account = api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    # The first is part of the second, but only some time after a first start.
    for role in ("boxwright-edit", "edit", "boxwright-approve"):
        binding = {
            "metadata": metadata | {"name": f"{NAME}-{role}"},
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        }
        api.apply({"apiVersion": f"{_RBAC}/v1", "kind": "RoleBinding", **binding})

    token, keys = home.client_variables().get(API_KEY_VARIABLE, ""), API_KEYS_PATH.format(namespace=NAMESPACE)
    stored = api.get(f"{keys}/{NAME}")
    if not (
        stored
        and stored["spec"] == api_key_spec(token, NAMESPACE, NAME).to_json()
        and stored["metadata"]["creationTimestamp"] >= account["metadata"]["creationTimestamp"]
    ):
        api.http.delete(f"{keys}/{NAME}")
        token, key = new_api_key(NAME, NAMESPACE, NAME)
        api.create(keys, key.manifest())
    url = urls.gateway.geturl()
    variables = {URL_VARIABLE: url, API_KEY_VARIABLE: token} | e2b_variables(url, urls.domain_with_port or "", token)
    variables |= boxlite_variables(url, token)
    write_private(home.client_variables_file, json.dumps(variables))
    host.give_to_sudo_user(home.client_variables_file)
