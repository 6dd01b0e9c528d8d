"""Presses keys. A character that no key has is put on a key that has none.

A program looks a key up when it reads the press, which may be long after it was sent. So a borrowed key keeps its
character until the program has caught up. xdotool takes it back at once, and loses characters that way.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from Xlib import XK, X
from Xlib.display import Display

from boxwright_desktop.errors import DesktopError
from boxwright_desktop.windows import Windows

Chord = Sequence[int]  # Keysyms that are down together.


class Keyboard:
    def __init__(self, display: Display, windows: Windows) -> None:
        self._display = display
        self._windows = windows
        self._keys: dict[int, list[int]] = {}  # For a keysym, the keycodes to hold.
        self._borrowed: dict[int, int] = {}  # For a keycode, the keysym that it was given.
        self._free: list[int] = []

    def type(self, keysyms: Sequence[int]) -> None:
        caps_lock = [XK.XK_Caps_Lock] if self._display.screen().root.query_pointer().mask & X.LockMask else []
        self.press([keysym] for keysym in caps_lock)
        try:
            self.press([keysym] for keysym in keysyms)
        finally:
            self.press([keysym] for keysym in caps_lock)

    def press(self, chords: Iterable[Chord]) -> None:
        for keycodes in self._find(chords):
            with self._down(keycodes):
                pass

    @contextmanager
    def holding(self, chord: Chord) -> Iterator[None]:
        with self._down(next(self._find([chord])) if chord else []):
            yield

    @contextmanager
    def _down(self, keycodes: list[int]) -> Iterator[None]:
        for keycode in keycodes:
            self._display.xtest_fake_input(X.KeyPress, keycode)
        try:
            yield
        finally:
            for keycode in reversed(keycodes):
                self._display.xtest_fake_input(X.KeyRelease, keycode)
            self._display.sync()

    def _find(self, chords: Iterable[Chord]) -> Iterator[list[int]]:
        """Keys are borrowed in batches, since every program reads the layout again after a change."""
        self._read_layout()
        batch: list[list[int]] = []
        for chord in chords:
            if len(set(chord) - self._keys.keys()) > len(self._free):
                yield from batch
                batch.clear()
                self._take_back()
            keycodes = (keycode for keysym in chord for keycode in self._keys.get(keysym) or self._borrow(keysym))
            batch.append(list(dict.fromkeys(keycodes)))
        yield from batch

    def _read_layout(self) -> None:
        """Each time, since anything in the box may change it."""
        first, last = self._display.display.info.min_keycode, self._display.display.info.max_keycode
        rows = dict(enumerate(self._display.get_keyboard_mapping(first, last - first + 1), first))
        shift = self._display.get_modifier_mapping()[X.ShiftMapIndex][0]
        self._borrowed = {keycode: keysym for keycode, keysym in self._borrowed.items() if rows[keycode][0] == keysym}
        self._free = [keycode for keycode, row in rows.items() if not any(row)][1:]  # xdotool needs the first.
        self._keys = {}
        for keycode, row in rows.items():
            self._keys.setdefault(row[0], [keycode])
            self._keys.setdefault(row[1], [shift, keycode])

    def _borrow(self, keysym: int) -> list[int]:
        if not self._free:
            raise DesktopError("the keyboard's layout has no key to spare for a character that it lacks")
        keycode = self._free.pop()
        self._display.change_keyboard_mapping(keycode, [(keysym, keysym)])  # Given once, É would come out as é.
        self._borrowed[keycode], self._keys[keysym] = keysym, [keycode]
        return [keycode]

    def _take_back(self) -> None:
        self._windows.wait_for_active()
        self._keys = {keysym: keycodes for keysym, keycodes in self._keys.items() if keycodes[-1] not in self._borrowed}
        self._free = list({*self._free, *self._borrowed})
