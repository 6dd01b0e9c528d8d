"""Messages for people. They go to standard error, which leaves standard output to results."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

# Without markup and wrapping, paths, logs and commands to copy come out as they are.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

NOTICEABLE_SECONDS = 1


@contextmanager
def step(description: str) -> Iterator[None]:
    """Show what is going on: with a spinner on a terminal, and elsewhere with a line once it takes a while."""
    if messages.is_interactive:
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        with Progress(*columns, console=messages, transient=True, refresh_per_second=4) as progress:
            progress.add_task(description)
            yield
    else:
        announcement = threading.Timer(NOTICEABLE_SECONDS, messages.print, [f"{description}..."])
        announcement.start()
        try:
            yield
        finally:
            announcement.cancel()


@contextmanager
def transfer(description: str) -> Iterator[Callable[[int, int | None], None] | None]:
    """A progress bar to report to, on a terminal."""
    if not messages.is_interactive:
        yield None
        return
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(True), TransferSpeedColumn()
    with Progress(*columns, console=messages, refresh_per_second=4) as progress:
        task = progress.add_task(description, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
        done = progress.tasks[0].total or progress.tasks[0].completed
        progress.update(task, completed=done, total=done)
