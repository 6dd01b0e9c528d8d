"""How the desktop's server reads text and the names of keys. tests/test_presets/test_desktop has the rest."""

import importlib
import random
import sys
import unicodedata

import pytest
from Xlib import XK

from boxwright.local.presets import RECIPES


@pytest.fixture
def keysyms(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(RECIPES / "desktop")
    return importlib.import_module("boxwright_desktop.keysyms")


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ("Ctrl + A", "Control_L a"),
        (["CMD", "ARROWLEFT"], "Super_L Left"),
        ("A", "A"),
        ("+", "plus"),
        (" ", "space"),
        ("ctrl++", "Control_L plus"),
        (["alt", "+"], "Alt_L plus"),
        ("page_down+PageUp+esc+f5+KP_Enter", "Next Prior Escape F5 KP_Enter"),
        ("eacute", "eacute"),
        ("Eacute", "Eacute"),
    ],
)
def test_keys_are_found_by_the_names_that_people_and_models_write(keysyms, keys, names):
    assert keysyms.of_combination(keys) == [XK.string_to_keysym(name) for name in names.split()]


@pytest.mark.parametrize("keys", ["", "ctrl+", "--help", "a b", "a+" * 8 + "a", "x" * 500, [], [1], None, "\x1b"])
def test_anything_else_is_refused_in_a_few_words(keysyms, keys):
    with pytest.raises(keysyms.BadRequestError) as raised:
        keysyms.of_combination(keys)
    assert len(str(raised.value)) < 150


def test_any_character_has_the_keysym_that_x_turns_back_into_it(keysyms):
    chance = random.Random(8)
    points = [*range(0x300), *(chance.randrange(0x110000) for _ in range(5000))]
    text = "".join(chr(point) for point in points if unicodedata.category(chr(point)) not in ("Cc", "Cs"))
    found = keysyms.of_text(text)
    assert "".join(chr(keysym if keysym < 0x100 else keysym - 0x1000000) for keysym in found) == text
    assert keysyms.of_text("\r\n\n\r\t") == [XK.XK_Return] * 3 + [XK.XK_Tab]


@pytest.mark.parametrize("text", ["a\x1b", "\ud800", "\x7f", "a" * 20_001, 5], ids=range(5))
def test_text_that_no_keyboard_can_type_is_refused(keysyms, text):
    with pytest.raises(keysyms.BadRequestError):
        keysyms.of_text(text)
