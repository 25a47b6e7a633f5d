"""What a terminal of some width would show."""

from rich.console import Console, RenderableType


def shown(renderable: RenderableType, width: int = 200) -> list[str]:
    """The lines, with their padding taken out."""
    console = Console(width=width, force_terminal=False)
    with console.capture() as capture:
        console.print(renderable)
    return [" ".join(line.split()) for line in capture.get().splitlines()]
