"""The integrations of `gpuvitals run`, with the versions of each library that have been run."""

from gpuvitals.client.integrations.declarations import INTEGRATIONS


def render() -> str:
    names: dict[str, list[str]] = {}
    for name, integration in INTEGRATIONS.items():
        names.setdefault(integration.versions, []).append(f"`{name}`")
    rows = (f"| {', '.join(each)} | {versions} |\n" for versions, each in names.items())
    return "".join(["# Integrations\n\n| Integration | Versions |\n|---|---|\n", *rows])
