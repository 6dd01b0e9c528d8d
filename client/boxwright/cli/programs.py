"""How a command that runs a program in a box is parsed, and how it fails."""

from itertools import dropwhile
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand, TyperOption

from boxwright.cli import terminal
from boxwright.cli.printing import report
from boxwright.sdk.errors import BoxwrightError

if TYPE_CHECKING:
    pass

_SHELL_CODES = {"not_executable": 126, "program_not_found": 127}


class PassesOnTheCode(TyperCommand):
    """Exits with a program's code, so its own failures get codes that programs seldom use."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BoxwrightError as error:
            report(error)
            raise typer.Exit(_SHELL_CODES.get(error.code, terminal.FAILED)) from None


class RunsAProgram(PassesOnTheCode):
    """Takes a box or an image, and then a program's words."""

    own_words = 1

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Our options end at the program's first word, so in `exec box grep -i x` the `-i` is grep's."""
        options = [each for each in self.params if isinstance(each, TyperOption) and not each.is_flag]
        takes_value = {name for each in options for name in each.opts}
        index, words = 0, 0
        while index < len(args) and (argument := args[index]) != "--":
            if argument.startswith("--"):
                index += argument in takes_value
            elif argument.startswith("-"):
                # In a cluster such as `-itu`, the first letter that takes a value gets the rest, or else the next word.
                index += len("".join(dropwhile(lambda letter: f"-{letter}" not in takes_value, argument[1:]))) == 1
            elif (words := words + 1) > self.own_words:
                return super().parse_args(ctx, [*args[:index], "--", *args[index:]])
            index += 1
        return super().parse_args(ctx, args)


class RunsAFile(RunsAProgram):
    own_words = 0
