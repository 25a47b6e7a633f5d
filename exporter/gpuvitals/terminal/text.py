"""Other people's text, for rich."""

from rich.text import Text

from gpuvitals.text import printable


def plain(text: str, style: str = "") -> Text:
    """Names come from any local user: none may act as markup or as an escape sequence."""
    return Text(printable(text), style)
