"""Why an action was not carried out."""


class ActionError(Exception):
    """`code` is one of the SDK's."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def failed(message: str) -> ActionError:
    return ActionError("browser_failed", message)


def invalid(message: str) -> ActionError:
    return ActionError("invalid_argument", message)


def no_element(message: str) -> ActionError:
    return ActionError("element_not_found", message)
