"""A verdict, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from gpuvitals.diagnosis.report import Code, Latency, Tail, Verdict
from gpuvitals.diagnosis.words import amount, count, duration, listing, percent
from gpuvitals.terminal.figures import Figures
from gpuvitals.terminal.text import plain

_MOST_LINES = 5
_MOST_TRACES = 3
_MOST_RANKS = 8
STATE_STYLES = {
    "bottleneck": "bold yellow",
    "stalled": "bold yellow",
    "clear": "bold green",
    "idle": "dim",
    "unknown": "dim",
}


def render_verdict(verdict: Verdict, *, with_job: bool = False) -> RenderableType:
    job = f", job {verdict.job}" if with_job and verdict.job else ""
    tail, style = verdict.tail, STATE_STYLES[verdict.state]
    # Where nothing limits the throughput, the cause of the slow items is the answer.
    if tail and tail.cause != "unknown" and not verdict.bound and verdict.state != "stalled":
        headline = plain(tail.summary, STATE_STYLES["bottleneck"])
        details = [*_tail(tail), "", plain(verdict.summary), *_throughput(verdict)]
    else:
        headline, details = plain(verdict.summary, style), list(_throughput(verdict))
        if tail:
            summary = plain(tail.summary, "dim" if tail.cause == "unknown" else "bold")
            details += ["", summary, *_tail(tail)]
    title = Text.assemble(plain(f"{verdict.title}{job}: ", "bold"), headline)
    if verdict.ranks:
        details += ["", *_ranks(verdict)]
    if verdict.stages:
        details += ["", _stage_table(verdict)]
    return Group(title, Padding(Group(*details), (0, 0, 0, 2), expand=False))


def _throughput(verdict: Verdict) -> Iterator[RenderableType]:
    yield plain(verdict.advice)
    if verdict.forecast:
        yield plain(f"Forecast: {verdict.forecast.summary}", "bold")
    yield from (plain(line, "dim") for line in verdict.evidence)
    if verdict.untimed:
        yield plain(f"{percent(verdict.untimed)} of its working time is in no stage.", "dim")
    if verdict.code:
        about = f"Where the time of {verdict.code[0].stage} goes"
        if verdict.rank is not None:
            about = f"Where the extra time of rank {verdict.rank} goes"
        yield ""
        yield plain(f"{about if verdict.bound else 'The code in question'}:")
        yield from map(_line, verdict.code[:_MOST_LINES])


def _tail(tail: Tail) -> Iterator[RenderableType]:
    yield plain(tail.advice)
    yield from map(_line, tail.code)
    if traces := [item.trace_id for item in tail.slowest if item.trace_id]:
        yield plain(f"The slowest traces: {listing(traces[:_MOST_TRACES])}.", "dim")


def _line(code: Code) -> Text:
    return plain(f"{percent(code.share):>5}  {code}")


def _ranks(verdict: Verdict) -> Iterator[RenderableType]:
    table = Figures("rank", "PID", "GPU", "state", "step", "data wait", "sync wait")
    for rank in verdict.ranks[:_MOST_RANKS]:
        table.add_row(
            Text(str(rank.rank)),
            str(rank.pid or "-"),
            plain(rank.gpu or "-"),
            rank.state,
            duration(rank.step_seconds) if rank.step_seconds else "-",
            *(
                "-" if share is None else percent(share)
                for share in (rank.data_wait, rank.sync_wait)
            ),
            style=STATE_STYLES["bottleneck"] if rank.rank == verdict.rank else "",
        )
    yield table
    if more := len(verdict.ranks[_MOST_RANKS:]):
        yield plain(f"And {count(more, 'more rank')}.", "dim")
    if (first := verdict.ranks[0]).stack:
        yield ""
        yield plain(f"The stack of rank {first.rank}, the innermost frame first:")
        yield from (plain(f"  {frame}") for frame in first.stack)


def _stage_table(verdict: Verdict) -> Figures:
    table = Figures("stage", "workers", "busy", "items", "errors", "p50", "p95", "p99")
    for stage in verdict.stages:
        table.add_row(
            plain(stage.stage),
            "-" if stage.workers is None else str(stage.workers),
            "-" if stage.saturation is None else percent(stage.saturation),
            amount(stage.latency.count if stage.latency else 0),
            amount(stage.errors),
            *_tails(stage.latency),
            style=STATE_STYLES["bottleneck"] if stage.stage == verdict.bottleneck else "",
        )
    if latency := verdict.latency:
        table.add_row(Text("end to end"), "", "", amount(latency.count), "", *_tails(latency))
    return table


def _tails(latency: Latency | None) -> list[str]:
    if latency is None:
        return ["-"] * 3
    return [duration(seconds) for seconds in (latency.p50, latency.p95, latency.p99)]
