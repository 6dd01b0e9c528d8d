"""From a combination such as Control+A to the events of a keyboard."""

from typing import Any

from boxwright_browser.errors import invalid

_MODIFIERS = {"Alt": 1, "Control": 2, "Meta": 4, "Shift": 8}
_NAMED = {
    "Backspace": 8,
    "Tab": 9,
    "Enter": 13,
    "Shift": 16,
    "Control": 17,
    "Alt": 18,
    "Escape": 27,
    "Space": 32,
    "PageUp": 33,
    "PageDown": 34,
    "End": 35,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
    "Insert": 45,
    "Delete": 46,
    "Meta": 91,
} | {f"F{number}": 111 + number for number in range(1, 13)}
_SPELLINGS = (
    {name.lower(): name for name in _NAMED}
    | {"ctrl": "Control", "cmd": "Meta", "esc": "Escape", "return": "Enter", " ": "Space"}
    | {way.lower(): f"Arrow{way}" for way in ("Left", "Up", "Right", "Down")}
)
_TEXTS = {"Enter": "\r", "Space": " "}


def key_events(combination: str) -> list[dict[str, Any]]:
    """The parameters of each Input.dispatchKeyEvent: all keys go down in order, and come up in reverse."""
    held, plus, last = combination[:-1].rpartition("+")  # The last key may be a plus itself.
    names = [*(held.split("+") if plus else ()), last + combination[-1:]]
    keys = [_SPELLINGS.get(name.lower(), name) for name in names]
    if any(key not in _MODIFIERS for key in keys[:-1]) or not (keys[-1] in _NAMED or len(keys[-1]) == 1):
        known = f"one character or one of {', '.join(_NAMED)}"
        raise invalid(f"{combination!r:.100} is no key: give {known}, after any modifiers, as in Control+A")
    downs, ups, modifiers = [], [], 0
    for key in keys:
        ups.append({"type": "keyUp", "modifiers": modifiers, **_identity(key)})
        modifiers |= _MODIFIERS.get(key, 0)
        text = _text(key, modifiers)
        downs.append({"type": "keyDown" if text else "rawKeyDown", "modifiers": modifiers, "text": text})
        downs[-1] |= _identity(key)
    return downs + ups[::-1]


def _text(key: str, modifiers: int) -> str:
    if modifiers & ~_MODIFIERS["Shift"] or key in _NAMED.keys() - _TEXTS.keys():
        return ""
    return _TEXTS.get(key) or (key.upper() if modifiers and key.isascii() else key)


def _identity(key: str) -> dict[str, Any]:
    if key in _NAMED:
        code = f"{key}Left" if key in _MODIFIERS else key
        return {"key": " " if key == "Space" else key, "code": code, "windowsVirtualKeyCode": _NAMED[key]}
    if key.isascii() and key.isalnum():
        code = f"{'Digit' if key.isdigit() else 'Key'}{key.upper()}"
        return {"key": key, "code": code, "windowsVirtualKeyCode": ord(key.upper())}
    return {"key": key}
