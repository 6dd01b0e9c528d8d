"""The command that says what this host has and lacks."""

import typer

from boxwright.local import host

commands = typer.Typer()


@commands.command()
def doctor() -> None:
    """Say what this host has and lacks, and which VMM it will use. Fails if something needs fixing."""
    host.require_extra()
    from rich.console import Console
    from rich.text import Text

    from boxwright.local.diagnosis import Verdict, diagnose
    from boxwright.local.home import default_home

    colours = {Verdict.OK: "green", Verdict.NOTE: "yellow", Verdict.FIX: "bold red"}
    console = Console(soft_wrap=True)
    findings = diagnose(default_home())
    for verdict, topic, detail in findings:
        console.print(Text.assemble((f"{verdict:6}", colours[verdict]), f"{topic:10}", detail))
    if any(finding.verdict is Verdict.FIX for finding in findings):
        raise typer.Exit(1)
