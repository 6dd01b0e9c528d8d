"""Who may log in to a box, and for how long that holds."""

from dataclasses import dataclass

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.ssh import SshAccount
from boxwright.gateway.ssh.keys import Grant, grants


@dataclass(frozen=True)
class Admission:
    """With no account, it is the right `boxes/exec` that let the client in."""

    user: str | None
    login: str | None = None
    grant: Grant | None = None

    def lapse(self, box: Box | None) -> str | None:
        """Why it no longer holds for the box as it now is, if it does not."""
        if box is None:
            return "the box has been deleted"
        if refused := refusal(box):
            return str(refused)
        if self.login is None:
            return None
        if not (account := account_of(box, self.login)) or self.grant not in grants(account):
            return "your key has been removed from the box"
        return None if account.user == self.user else "your account now runs as another user"


def refusal(box: Box) -> ApiError | None:
    if box.spec.network.ingress.mode == "Disabled":
        return ApiError(Reason.INGRESS_DISABLED, f"the box {box.name} has spec.network.ingress.mode: Disabled")
    if box.spec.ssh and not box.spec.ssh.enabled:
        return ApiError(Reason.INVALID_STATE, f"SSH is disabled for the box {box.name}")
    return None


def account_of(box: Box, login: str) -> SshAccount | None:
    return box.spec.ssh.account(login) if box.spec.ssh else None


def username_at_port(box: Box, login: str) -> str:
    """One port serves every box, so the user name says which."""
    return f"{login}+{box.name}.{box.namespace}"


def parse_username(username: str) -> tuple[str, str, str]:
    """The login, the namespace and the box. A box's name may hold dots, and a namespace's cannot."""
    login, _, place = username.partition("+")
    box, _, namespace = place.rpartition(".")
    return login, namespace, box
