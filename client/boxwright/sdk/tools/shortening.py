"""Fits long text into a model's context."""

TEXT_LIMIT = 16_000


def shorten(text: str, rest: str, limit: int = TEXT_LIMIT) -> str:
    """Keep the head and the tail. `rest` is a sentence that says how to get what is between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters are left out. {rest}]\n{text[-half:]}"
