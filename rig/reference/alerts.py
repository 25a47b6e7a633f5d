"""Every alert, and every limit that users can change."""

from gpuvitals.catalog.alerts import reference


def render() -> str:
    return f"# Alerts and their limits\n\n{reference.alerts()}\n## Limits\n\n{reference.limits()}"
