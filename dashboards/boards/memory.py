"""Leak, cache or fragmentation?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.kit.alerts import XID_MEANINGS, alert_marks, of_the_card, xid_marks
from dashboards.kit.board import Line, Row, any_of, board, choice, gpu_variables
from dashboards.kit.palette import Color, Levels, State, fault_from, warn_from
from dashboards.kit.panels import Panel, Series, band, events, graph, limit
from dashboards.kit.promql import CARD, NODE, NODES, max_by, reading, sum_by, with_index
from dashboards.kit.tables import Column, Key, Link, share, table
from dashboards.kit.targets import NODE_HAS_RESTARTED, NODE_IS_SILENT, cannot_be_scraped, unscraped
from dashboards.kit.tiles import Case, Doubt, fault_count, figure, words
from gpuvitals.catalog import Metric, allocators, gpu, workloads, xid
from gpuvitals.catalog.alerts.memory import (
    GPU_ALLOCATOR_CACHE_GROWING,
    GPU_MEMORY_FRAGMENTED,
    GPU_MEMORY_LEAK,
)

_CHOSEN = ('owner=~"$owner"', 'program=~"$program"')
POOLS = CARD.narrowed(*_CHOSEN)
NO_ALLOCATOR = "No allocator is watched"
FRAGMENTED = GPU_MEMORY_FRAGMENTED["fragmented_ratio"]
TIGHT = GPU_MEMORY_FRAGMENTED["largest_block_ratio"]
LEAK_FULL_IN = GPU_MEMORY_LEAK["until_full_seconds"]
CACHE_FULL_IN = GPU_ALLOCATOR_CACHE_GROWING["until_full_seconds"]
WEEK = 7 * 86_400


def _floor(series: str, windows_ago: int) -> str:
    """The lowest value in a trend window. A series' peaks swing with every step."""
    lowest = f"min_over_time({series}[${{trend}}s]{' offset ${trend}s' if windows_ago else ''})"
    # PromQL has no arithmetic on durations, so each further offset is a subquery.
    return lowest if windows_ago < 2 else f"last_over_time({lowest}[1s:1s] offset ${{trend}}s)"


def _rise(series: str, windows_ago: int = 0) -> str:
    """Bytes per second that a series' floor rose."""
    return f"(({_floor(series, windows_ago)} - {_floor(series, windows_ago + 1)}) / $trend)"


def _lasting_rise(metric: Metric) -> str:
    """The lesser rise of two windows in a row, so that one step up, as at a start, is no trend."""
    now, before = _rise(POOLS(metric)), _rise(POOLS(metric), 1)
    return f"({now} < {before} or {before} <= {now})"


LEAK = _lasting_rise(allocators.ALLOCATED)
UNTIL_FULL = f"{POOLS(allocators.FREE)} / ({LEAK} > 0)"
_FLOORS = [_floor(POOLS(allocators.ALLOCATED), ago) for ago in range(3)]
FELL = f"({_FLOORS[0]} < 0.9 * {_FLOORS[1]} or {_FLOORS[1]} < 0.9 * {_FLOORS[2]})"
"""A program that leaks and is restarted has a floor that falls, which is no sign of health."""
HAS_A_TREND = f"({LEAK} and {POOLS(allocators.ALLOCATED)} unless {FELL})"
UNSEEN = Doubt("None seen", f"{NODE_IS_SILENT} or {NODE_HAS_RESTARTED}")


def _new(counter: Metric, window: str = "$__range") -> str:
    """A count over a window. A program that dies of its first error is first seen at 1."""
    series = POOLS(counter)
    fresh = f"max_over_time({series}[{window}]) unless {series} offset {window}"
    return f"({fresh} or round(increase({series}[{window}])))"


def _verdict() -> Panel:
    ratio = POOLS(allocators.FRAGMENTATION)
    tight = f"{POOLS(allocators.LARGEST_BLOCK)} < {TIGHT} * scalar({reading(gpu.MEMORY_TOTAL)})"
    retrying = f"{POOLS.rate(allocators.RETRIES)} > 0"
    holes = f"{ratio} * {POOLS(allocators.FREE)}"
    least, share = (GPU_MEMORY_FRAGMENTED[name] for name in ("holes_bytes", "holes_ratio"))
    small = f"{holes} <= {least} or {holes} <= {share} * scalar({reading(gpu.MEMORY_TOTAL)})"
    fragmented = f"({ratio} > {FRAGMENTED} and ({retrying} or {tight}) unless ({small}))"
    failing = _new(allocators.OOMS, "${trend}s") + " > 0"
    cache = f"{POOLS(allocators.FREE)} / ({_lasting_rise(allocators.RESERVED)} > 0)"
    return words(
        "Verdict",
        "In a leak, allocated memory keeps rising. In a growing cache, only reserved memory does. "
        "Growth counts once it has lasted two trend windows and would fill the GPU soon enough to "
        "alert. A long warm-up looks the same. There is no trend for two windows after allocated "
        "memory has fallen by a tenth, as at a restart. Fragmentation means that over "
        f"{FRAGMENTED.percent} of the free memory cannot be had in one piece, and that the "
        f"allocator retries or its largest block is under {TIGHT.percent} of the GPU. Out of "
        "memory means that an allocation failed in the last trend window, without fragmentation.",
        Case(
            "Fragmentation: {program} fails with memory free",
            f"{fragmented} and {failing}",
            Color.FAULT,
        ),
        Case("Out of memory: {program} needs more than there is", failing, Color.FAULT),
        Case("Fragmentation: the free memory of {program} is in pieces", fragmented, Color.WARNING),
        Case(
            "Leak: the tensors of {program} keep growing",
            f"{UNTIL_FULL} < {LEAK_FULL_IN}",
            Color.WARNING,
        ),
        Case(
            "Cache: {program} reserves ever more, with no leak",
            f"{cache} < {CACHE_FULL_IN}",
            Color.WARNING,
        ),
        Case(
            "No trend yet: {program} has restarted, or freed memory",
            f"{POOLS(allocators.ALLOCATED)} and {FELL}",
            Color.PLAIN,
        ),
        Case("Steady: no leak, cache growth or fragmentation", HAS_A_TREND, Color.GOOD),
        Case(
            "Not short of memory; too little history for a trend",
            POOLS(allocators.ALLOCATED),
            Color.PLAIN,
        ),
        cannot_be_scraped(unscraped(NODE)),
        Case("{program} no longer reports", POOLS.in_range(allocators.ALLOCATED), Color.UNKNOWN),
        absent="No allocator is watched: use gpuvitals run, or watch_allocator()",
        size=20,
    )


def _tiles() -> list[Panel]:
    return [
        _verdict(),
        figure(
            "Fragmentation",
            "The share of free memory that cannot be had in one piece, in the worst program. Over "
            f"{FRAGMENTED.percent} is bad once memory is short.",
            "percentunit",
            f"max({POOLS(allocators.FRAGMENTATION)})",
            levels=warn_from(FRAGMENTED),
        ).decimals(0),
        figure(
            "Time until full",
            "When allocated memory reaches the limit, at its lasting rate. "
            f"Under {LEAK_FULL_IN} s is bad.",
            "dtdurations",
            f"min({UNTIL_FULL} < {WEEK}) or {WEEK} * group({HAS_A_TREND})",
            levels=Levels(Color.FAULT, ((3600, Color.WARNING), (LEAK_FULL_IN, Color.GOOD))),
            states={WEEK: State("Over a week", Color.GOOD)},
            absent="No trend yet",
        ).decimals(0),
        fault_count(
            "Retries in range",
            "Times that the allocator flushed its cache to find room. Each stalls the GPU, and "
            "they come before an out-of-memory error.",
            f"sum({_new(allocators.RETRIES)})",
            UNSEEN,
            levels=warn_from(1),
        ),
        fault_count(
            "OOMs in range",
            "Out-of-memory errors in the time range. Any is bad. None seen means that the node "
            "was down for a part of it.",
            f"sum({_new(allocators.OOMS)})",
            UNSEEN,
            levels=fault_from(1),
        ),
    ]


def _pooled(metric: Metric, by: str = "") -> str:
    return sum_by(by, POOLS(metric))


def _layers() -> list[Panel]:
    return [
        graph(
            "Used, reserved and allocated",
            "Allocated rising is a leak. Reserved rising over flat allocated is a cache. Inactive "
            "split filling the gap between them is fragmentation. Used, far over reserved, is "
            "other programs or memory outside the allocator.",
            "bytes",
            limit("total", reading(gpu.MEMORY_TOTAL)),
            Series("used on the GPU", reading(gpu.MEMORY_USED), Color.PLAIN),
            Series("reserved", _pooled(allocators.RESERVED), Color.SECOND),
            Series("allocated", _pooled(allocators.ALLOCATED), Color.FIRST),
            Series("inactive split", _pooled(allocators.INACTIVE_SPLIT), Color.FOURTH),
        ),
        graph(
            "Largest block against free memory",
            "For the most fragmented program. A wide gap is bad: a request larger than the block "
            "fails although the memory is free.",
            "bytes",
            *(
                Series(
                    legend,
                    f"max({POOLS(metric)} and topk(1, {POOLS(allocators.FRAGMENTATION)}))",
                    color,
                )
                for legend, metric, color in (
                    ("free", allocators.FREE, Color.LIMIT),
                    ("largest block", allocators.LARGEST_BLOCK, Color.THIRD),
                )
            ),
            absent=NO_ALLOCATOR,
        ),
    ]


def _signs() -> list[Panel]:
    ratio = POOLS(allocators.FRAGMENTATION)
    return [
        graph(
            "Fragmentation ratio",
            f"Above the dashed line, over {FRAGMENTED.percent} of the free memory cannot be had in "
            "one piece. That is bad once memory is short.",
            "percentunit",
            Series("worst program", f"max({ratio})", Color.FIRST),
            limit("alert level", f"{FRAGMENTED} * group({ratio})"),
            absent=NO_ALLOCATOR,
        ),
        events(
            "Retries and OOMs",
            "Retries are the warning. Red shading is bad: an allocation failed.",
            Series("retries", sum_by("", POOLS.rate(allocators.RETRIES)), Color.WARNING),
            band("out of memory", _new(allocators.OOMS, "$__rate_interval") + " > 0"),
            absent=NO_ALLOCATOR,
        ),
        graph(
            "Growth per minute",
            "How fast each floor rises from one trend window to the next. A line that stays above "
            "0 is bad; a single hump is a start or a larger batch.",
            "bytes",
            Series("used on the GPU", f"60 * max({_rise(CARD(gpu.MEMORY_USED))})", Color.PLAIN),
            Series("reserved", f"60 * sum({_rise(POOLS(allocators.RESERVED))})", Color.SECOND),
            Series("allocated", f"60 * sum({_rise(POOLS(allocators.ALLOCATED))})", Color.FIRST),
            absent="Too little history for a trend",
        ).axis_soft_max(2**28),
    ]


def _programs() -> list[Panel]:
    return [
        graph(
            "Memory by program",
            "As the driver counts it, with no help from the program. A layer that only grows is "
            "bad.",
            "bytes",
            Series(
                "{{program}}",
                sum_by("program", reading(workloads.PROCESS_MEMORY, by="program, user")),
            ),
            stacked=True,
            absent="No process is visible",
        ),
        graph(
            "Allocated by program",
            "What each watched program's tensors hold. The line that only grows is the leak.",
            "bytes",
            Series("{{program}}", _pooled(allocators.ALLOCATED, "program")),
            absent=NO_ALLOCATOR,
        ),
    ]


def _every_pool() -> Panel:
    everywhere = NODES.narrowed(*_CHOSEN)
    pool = "instance, uuid, owner, program"
    ratio = everywhere(allocators.FRAGMENTATION)
    reserved = everywhere(allocators.RESERVED)
    worst = f"topk(50, {max_by(pool, ratio)} or 0 * {max_by(pool, reserved)})"
    link = Link("memory", ("instance", "uuid", "owner", "program"))
    return table(
        "Allocators on every GPU, most fragmented first",
        "Up to 50 watched programs on the chosen nodes. "
        f"Over {FRAGMENTED.percent} fragmented is bad once memory is short. "
        "A row opens that program here.",
        [
            Key("program", "Program", link=link),
            Key("owner", "Owner"),
            Key("instance", "Node"),
            Key("gpu", "GPU", 60, from_rows=True),
            Key("uuid"),
        ],
        [
            share("Fragmented", ratio, warn_from(FRAGMENTED, Color.PLAIN)),
            Column("Allocated", sum_by(pool, everywhere(allocators.ALLOCATED)), "bytes"),
            Column("Reserved", sum_by(pool, reserved), "bytes"),
            Column("Inactive split", sum_by(pool, everywhere(allocators.INACTIVE_SPLIT)), "bytes"),
            Column(
                "OOMs, ever",
                sum_by(pool, everywhere(allocators.OOMS)),
                levels=fault_from(1, Color.PLAIN),
            ),
        ],
        rows=with_index(worst),
        highest="Fragmented",
        absent=NO_ALLOCATOR,
    )


def dashboard() -> Dashboard:
    windows = {"1 min": 60, "5 min": 300, "30 min": 1800, "3 h": 10_800}
    return board(
        "Memory",
        "Leak, cache or fragmentation?",
        variables=[
            *gpu_variables(),
            any_of("owner", CARD(allocators.RESERVED)),
            any_of("program", CARD(allocators.RESERVED, _CHOSEN[0])),
            choice("trend", "Trend window", windows, "5 min"),
        ],
        annotations=[
            *alert_marks(NODES, choose=of_the_card),
            xid_marks(CARD(xid.XID_LAST_SEEN), XID_MEANINGS),
        ],
        first_screen=[
            Line(3, _tiles(), (12, 3, 3, 3, 3)),
            Line(10, _layers(), (16, 8)),
            Line(8, _signs()),
        ],
        rows=[Row("By program", [Line(7, _programs()), Line(8, [_every_pool()])])],
    )
