"""What the Pipeline dashboard says about the slowest items."""

from dashboards.kit.flow import FLOW
from dashboards.kit.palette import Color
from dashboards.kit.panels import Panel, Series, graph
from dashboards.kit.promql import joined, labelled, sum_by
from dashboards.kit.tiles import Case, words
from gpuvitals.catalog import diagnosis

CAUSES = {
    "queue": ("wait their turn", Color.FIRST),
    "input": ("have larger inputs", Color.FOURTH),
    "compute": ("do extra work", Color.SECOND),
    "wait": ("wait for I/O or a lock", Color.THIRD),
    "gc": ("meet a garbage collection", Color.FIFTH),
    "contention": ("wait for a core or the GIL", Color.SEVENTH),
    "gpu": ("meet a throttled or shared GPU", Color.SIXTH),
    "allocator": ("wait for the GPU's allocator", Color.EIGHTH),
}
"""What slow items do, and the colour of their extra time."""

SENTENCE = "Slow items {cause}{place}"
_LABELS = "cause, stage, queue, function, file, line"


def commonest() -> str:
    """The commonest known cause, with the labels of `SENTENCE` in words."""
    known = FLOW(diagnosis.TAIL_INFO, 'cause!="unknown"')
    found = f"topk(1, count by ({_LABELS}) ({known}))"
    for cause, (text, _) in CAUSES.items():
        found = labelled("cause", text, found, where="cause", matches=cause)
    # Each of these that applies replaces the one before.
    found = labelled("place", " in $1", found, where="stage", matches="(?s)(.+)")
    found = labelled("place", " in no stage", found, where="stage", matches="[(]untimed[)]")
    return labelled("place", " in queue $1", found, where="queue", matches="(?s)(.+)")


def cause_tile() -> Panel:
    found = joined("code", ":", ("file", "line"), commonest())
    found = labelled("source", " ($1)", found, where="code", matches="(?s)(.+:.+)")
    found = labelled("function", ": $1", found, where="function", matches="(?s)(.+)")
    return words(
        "Slow items",
        "Why the slowest items take longer than the usual one, where, and in which line of code; "
        "over several nodes or variants, the commonest. The node's status page draws them.",
        Case(SENTENCE + "{function}{source}", found, Color.PLAIN),
        Case("Their cause is unknown", FLOW(diagnosis.TAIL_INFO), Color.UNKNOWN),
        Case("None stands out", FLOW(diagnosis.TAIL_EXCESS), Color.UNKNOWN),
        absent="Not measured",
        size=14,
    )


def excess_graph() -> Panel:
    rates = sum_by("cause", FLOW.rate(diagnosis.TAIL_EXCESS))
    # Every cause is counted from 0, and nine names would crowd the legend.
    seen = sum_by("cause", f"increase({FLOW(diagnosis.TAIL_EXCESS)}[$__range] @ end())")
    return graph(
        "Slow items' extra time, by cause",
        "The time that slow items took beyond the usual item's, in each second: two items a second "
        "that each lose 150 ms make 300 ms. A layer that grows as the p99 above rises is its "
        "cause. Causes with no time in the range are left out.",
        "s",
        Series("{{cause}}", f"{rates} and on (cause) {seen} > 0"),
        absent="No slow items were seen",
        stacked=True,
        names={cause: color for cause, (_, color) in CAUSES.items()} | {"unknown": Color.UNKNOWN},
    ).fill_opacity(90)
