"""A verdict, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from gpuvitals.diagnosis.report import Latency, Verdict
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
    title = Text.assemble(
        plain(f"{verdict.title}{job}: ", "bold"),
        plain(verdict.summary, STATE_STYLES[verdict.state]),
    )
    details: list[RenderableType] = [plain(verdict.advice)]
    if verdict.forecast:
        details.append(plain(f"Forecast: {verdict.forecast.summary}", "bold"))
    details += [plain(line, "dim") for line in verdict.evidence]
    if verdict.untimed is not None:
        details.append(
            plain(f"{percent(verdict.untimed)} of its working time is in no stage.", "dim")
        )
    if verdict.code:
        about = f"Where the time of {verdict.code[0].stage} goes"
        if verdict.rank is not None:
            about = f"Where the extra time of rank {verdict.rank} goes"
        details += ["", plain(f"{about if verdict.bound else 'The code in question'}:")]
        details += [
            plain(f"{percent(code.share):>5}  {code}") for code in verdict.code[:_MOST_LINES]
        ]
    if tail := verdict.tail:
        details += ["", plain(tail.summary, "dim" if tail.cause == "unknown" else "bold")]
        details.append(plain(tail.advice))
        details += [plain(f"{percent(code.share):>5}  {code}") for code in tail.code]
        if traces := [item.trace_id for item in tail.slowest if item.trace_id]:
            details.append(plain(f"The slowest traces: {listing(traces[:_MOST_TRACES])}.", "dim"))
    if verdict.ranks:
        details += ["", *_ranks(verdict)]
    if verdict.stages:
        details += ["", _stage_table(verdict)]
    return Group(title, Padding(Group(*details), (0, 0, 0, 2), expand=False))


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
