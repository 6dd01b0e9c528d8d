"""Why an image cannot be had, in words that fit a condition."""

from enum import StrEnum


class Reason(StrEnum):
    INVALID_REFERENCE = "InvalidImageReference"
    NOT_FOUND = "ImageNotFound"
    UNAUTHORIZED = "RegistryUnauthorized"
    UNREACHABLE = "RegistryUnreachable"
    BAD_CERTIFICATE = "RegistryCertificateInvalid"
    WRONG_ARCHITECTURE = "WrongArchitecture"
    SECRET_MISSING = "SecretNotFound"
    SECRET_REFUSED = "SecretNotAllowed"
    SECRET_INVALID = "SecretInvalid"
    INVALID_IMAGE = "InvalidImage"
    TOO_LARGE = "ImageTooLarge"
    PULL_FAILED = "ImagePullFailed"
    INVALID_DOCKERFILE = "InvalidDockerfile"
    PUSH_REFUSED = "PushNotAllowed"
    BUILDING = "ImageBuilding"


class RegistryError(Exception):
    """The message is shown to users as it is, so it never holds a password."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
