"""What a terminal of some width would show."""

from rich.console import Console


def shown(renderable, width=200):
    """The lines, with their padding taken out."""
    console = Console(width=width, force_terminal=False)
    with console.capture() as capture:
        console.print(renderable)
    return [" ".join(line.split()) for line in capture.get().splitlines()]
