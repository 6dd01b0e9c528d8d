class RefusedError(Exception):
    """`code` is that of an error in the SDK."""

    def __init__(self, code: str, message: str, suggestion: str = "") -> None:
        super().__init__(message)
        self.answer = {"error": {"code": code, "message": message, "suggestion": suggestion}}
