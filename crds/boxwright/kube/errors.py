"""How a call to the API server fails."""

from http import HTTPStatus


class KubeError(Exception):
    pass


class UnreachableError(KubeError):
    """No answer came. A write may or may not have been made."""


class ApiError(KubeError):
    """The API server said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError):
    """The object changed since it was read, or one of that name exists already."""


def api_error(status: int, message: str) -> ApiError:
    kinds: dict[int, type[ApiError]] = {HTTPStatus.NOT_FOUND: NotFoundError, HTTPStatus.CONFLICT: ConflictError}
    return kinds.get(status, ApiError)(status, message)
