"""The SSH host keys that a gateway may have: the installation's, and those that a Box names and that opt in."""

import base64
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from boxwright.crds.box import Box
from boxwright.crds.broker import Refused
from boxwright.crds.core import Secret
from boxwright.crds.resource import Metadata
from boxwright.crds.ssh import HOST_KEY_ANNOTATION, HOST_KEY_FIELD, HOST_KEY_TYPE, INSTALLATION_HOST_KEY, HostKey
from boxwright.kube import Cluster, ConflictError
from boxwright.operator.broker.named_secrets import named_secret


async def installation_host_key(cluster: Cluster, system_namespace: str) -> HostKey:
    """Made at first use, unless an administrator has put one there."""
    while not (secret := await cluster.get(Secret, INSTALLATION_HOST_KEY, system_namespace)):
        key = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        metadata = Metadata(name=INSTALLATION_HOST_KEY, namespace=system_namespace)
        with suppress(ConflictError):
            data = {HOST_KEY_FIELD: base64.b64encode(key)}
            await cluster.create(Secret(metadata=metadata, type=HOST_KEY_TYPE, data=data))
    return _key_in(secret)


async def own_host_key(cluster: Cluster, namespace: str, name: str) -> HostKey:
    box = await cluster.get(Box, name, namespace)
    if not (box and box.spec.ssh and (reference := box.spec.ssh.host_key_secret_ref)):
        raise Refused("NoHostKey", f"The Box {name} names no host key of its own.")
    if not (secret := await named_secret(cluster, box, reference.name)):
        raise Refused("SecretNotFound", f"There is no Secret {reference.name} in the namespace {namespace}.")
    if secret.metadata.annotations.get(HOST_KEY_ANNOTATION) != "true":
        raise Refused(
            "SecretNotAllowed",
            f"The Secret {secret.name} has not opted in to being a box's host key. To allow that, run: "
            f"kubectl annotate --overwrite -n {namespace} secret {secret.name} {HOST_KEY_ANNOTATION}=true",
        )
    return _key_in(secret)


def _key_in(secret: Secret) -> HostKey:
    if HOST_KEY_FIELD not in secret.data:
        raise Refused("SecretKeyNotFound", f"The Secret {secret.name} has no key {HOST_KEY_FIELD}.")
    return HostKey(private_key=secret.data[HOST_KEY_FIELD].decode(errors="replace"))
