"""Turns text and the names of keys into X's keysyms."""

import difflib
import re
import unicodedata

from Xlib import XK

from boxwright_desktop.errors import BadRequestError

LONGEST_TEXT = 20_000
MOST_KEYS = 8

_UNICODE = 0x1000000  # Plus its code point, the keysym of any character past Latin-1.
_TYPED_CONTROLS = {"\n": XK.XK_Return, "\r": XK.XK_Return, "\t": XK.XK_Tab}
_ALIASES = {
    "Control_L": "ctrl control",
    "Shift_L": "shift",
    "Alt_L": "alt option",
    "Super_L": "super meta cmd command win windows",
    "Return": "enter",
    "Escape": "esc",
    "Delete": "del",
    "Insert": "ins",
    "Page_Up": "pgup",
    "Page_Down": "pgdn",
    "Print": "printscreen",
    "Menu": "contextmenu",
    **{arrow: f"arrow{arrow.lower()}" for arrow in ("Left", "Right", "Up", "Down")},
}


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


XK.load_keysym_group("xf86")
_EXACT: dict[str, int] = {name[3:]: keysym for name, keysym in vars(XK).items() if name.startswith("XK_")}
_PLAIN = {_plain(name): keysym for name, keysym in _EXACT.items()}
_PLAIN |= {alias: _EXACT[name] for name, aliases in _ALIASES.items() for alias in aliases.split()}


def of_text(text: object) -> list[int]:
    if not isinstance(text, str) or len(text) > LONGEST_TEXT:
        raise BadRequestError(f"text must be a string of up to {LONGEST_TEXT:,} characters")
    return [_of_character(character) for character in text.replace("\r\n", "\n")]


def of_combination(keys: object) -> list[int]:
    """`keys` is a list of names, or a string that joins them with +."""
    names = re.split(r"(?<=[^+])\+", keys, maxsplit=MOST_KEYS) if isinstance(keys, str) else keys
    if not (isinstance(names, list) and 1 <= len(names) <= MOST_KEYS and all(isinstance(each, str) for each in names)):
        raise BadRequestError(f"a combination has from 1 to {MOST_KEYS} keys, as in ctrl+shift+t")
    names = [name.strip() or name for name in names]
    if len(names) > 1:  # Whoever writes Ctrl+A means no Shift.
        names = [name.lower() if len(name) == len(name.lower()) == 1 else name for name in names]
    return [_of_name(name) for name in names]


def _of_name(name: str) -> int:
    if len(name) == 1:
        return _of_character(name)
    if keysym := _EXACT.get(name) or _PLAIN.get(_plain(name)):
        return keysym
    close = difflib.get_close_matches(_plain(name[:40]), _PLAIN, n=1, cutoff=0.75)
    hint = f"did you mean {close[0]}?" if close else "give one combination, such as Enter, F5 or ctrl+shift+t"
    raise BadRequestError(f"there is no key {name[:40]!r}; {hint}")


def _of_character(character: str) -> int:
    point = ord(character)
    if unicodedata.category(character) not in ("Cc", "Cs"):
        return point if point < 0x100 else _UNICODE + point
    if character not in _TYPED_CONTROLS:
        raise BadRequestError(f"U+{point:04X} is no character that a key types; press such a key by its name")
    return int(_TYPED_CONTROLS[character])
