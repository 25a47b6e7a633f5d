"""The GPU dashboard below its first screen."""

from dashboards.kit.board import Line, Row
from dashboards.kit.gpus import xid_table
from dashboards.kit.palette import Color, State, in_turn
from dashboards.kit.panels import Panel, Series, band, events, graph, limit
from dashboards.kit.promql import CARD, labelled, max_by, reading, sum_by
from dashboards.kit.tables import Column, Key, Link, bar, share, table
from dashboards.kit.workloads import busy_on_each_gpu, by_workload, on_each_gpu
from gpuvitals.catalog import Metric, gpu, health, workloads

NO_ECC = "Not reported: ECC is off or not fitted, or the GPU is down"
NO_NVLINK = "No NVLink is reported"
NO_MIG = "No MIG instance is reported"


def _users() -> list[Line]:
    memory = Link("memory", (), kept=("instance", "uuid"))
    who = "workload"
    holders = f"group by (workload) ({by_workload(CARD, workloads.WORKLOAD_INFO)})"
    return [
        Line(
            6,
            [
                table(
                    "Processes",
                    "Programs on this card. One that holds memory and is never busy is waste. A "
                    "row opens the Memory dashboard.",
                    [Key("program", "Program", link=memory), Key("user", "User")],
                    [
                        Column("Processes", CARD(workloads.PROCESSES), width=95),
                        Column("Memory", CARD(workloads.PROCESS_MEMORY), "bytes", width=100),
                        bar("Busy", CARD(workloads.PROCESS_UTILIZATION), width=160),
                    ],
                    highest="Memory",
                    absent="No process is visible",
                ),
                table(
                    "Workloads",
                    "Pods and Slurm jobs that have this card, each with its own share. n/a means "
                    "that it has no process here: bad if it lasts.",
                    [Key(who, "Workload", link=memory)],
                    [
                        Column(
                            "Memory",
                            on_each_gpu(CARD, workloads.WORKLOAD_MEMORY),
                            "bytes",
                            width=100,
                        ),
                        bar("Busy", busy_on_each_gpu(CARD), width=160),
                        Column(
                            "Sharing",
                            f"{holders} * scalar(count({holders})) > bool 1",
                            states={
                                0: State("alone", Color.PLAIN),
                                1: State("shared", Color.PLAIN),
                            },
                            width=90,
                        ),
                    ],
                    highest="Memory",
                    absent="No pod or Slurm job is reported on it",
                ),
            ],
        ),
        Line(
            7,
            [
                graph(
                    "Memory",
                    "Full and steady is normal for a server that takes it all at start. A steady "
                    "climb is bad: see the Memory dashboard.",
                    "bytes",
                    Series("used", reading(gpu.MEMORY_USED), Color.FIRST),
                    limit("total", reading(gpu.MEMORY_TOTAL)),
                ),
                graph(
                    "Busy time by workload",
                    "Each pod's or job's share of the card. One that crowds out the rest is bad.",
                    "percentunit",
                    Series("{{workload}}", max_by(who, busy_on_each_gpu(CARD))),
                ),
                graph(
                    "Video and image engines",
                    "An engine near 100% limits its pipeline, however idle the SMs are.",
                    "percentunit",
                    Series("{{engine}}", reading(gpu.ENGINE_UTILIZATION, by="engine")),
                    names=in_turn("decoder", "encoder", "jpeg", "ofa"),
                ),
            ],
        ),
    ]


def _errors() -> list[Panel]:
    def counts(heading: str, kind: str) -> Column:
        counted = {
            "Errors since reset": health.ECC_ERRORS,
            "Errors in its life": health.ECC_LIFETIME_ERRORS,
            "Remapped rows": health.REMAPPED_ROWS,
            "Retired pages": health.RETIRED_PAGES,
        }
        parts = (
            labelled("what", what, CARD(metric, f'kind="{kind}"'))
            for what, metric in counted.items()
        )
        return Column(heading, " or ".join(parts), "locale")

    return [
        xid_table(CARD),
        table(
            "ECC and repairs",
            "Uncorrected errors since the last reset are bad. Old lifetime counts and a few "
            "repairs are not.",
            [Key("what", "What")],
            [counts("Corrected", "corrected"), counts("Uncorrected", "uncorrected")],
            absent=NO_ECC,
        ),
        events(
            "ECC errors",
            "Any uncorrected error is bad, and so are more than ten corrected ones a minute.",
            Series(
                "corrected",
                max_by("", CARD.rate(health.ECC_ERRORS, 'kind="corrected"')),
                Color.FIRST,
            ),
            band(
                "uncorrected, not yet reset", CARD(health.ECC_ERRORS, 'kind="uncorrected"') + " > 0"
            ),
            absent=NO_ECC,
        ),
    ]


def _pcie() -> list[Panel]:
    return [
        graph(
            "PCIe traffic",
            "A flat top is bad: the link is the limit. 16 lanes carry about 32 GB/s each way at "
            "generation 4, and 63 GB/s at generation 5.",
            "Bps",
            Series("to the GPU", reading(health.PCIE_RECEIVE), Color.FIRST),
            Series("from the GPU", reading(health.PCIE_TRANSMIT), Color.SECOND),
        ),
        graph(
            "PCIe link",
            "Fewer lanes than expected are bad. A low generation is bad only under load.",
            "none",
            Series("lanes", reading(health.PCIE_WIDTH), Color.FIRST),
            Series("expected lanes", reading(health.PCIE_WIDTH_EXPECTED), Color.FIRST, dashed=True),
            Series("generation", reading(health.PCIE_GENERATION), Color.SECOND),
            Series(
                "top generation", reading(health.PCIE_GENERATION_MAX), Color.SECOND, dashed=True
            ),
        ).decimals(0),
        events(
            "PCIe replays and errors",
            "Steady replays or any fatal error are bad: reseat the card, or check its riser.",
            Series("replays", max_by("", CARD.rate(health.PCIE_REPLAYS)), Color.FIRST),
            Series("{{kind}}", max_by("kind", CARD.rate(health.PCIE_ERRORS))),
            names={"correctable": Color.SECOND, "non_fatal": Color.WARNING, "fatal": Color.FAULT},
        ),
    ]


def _nvlink() -> list[Panel]:
    def all_links(counter: Metric, by: str = "") -> str:
        return sum_by(by, max_by(f"{by}, link" if by else "link", CARD.rate(counter)))

    state = reading(health.NVLINK_STATE, by="link")
    usable = f"sum(({state} > bool 0) * ({state} < bool 3))"
    # --metrics.lean serves no states, and lists only the missing links.
    expected, missing = reading(health.NVLINKS_EXPECTED), reading(health.NVLINK_MISSING, by="link")
    not_missing = f"{expected} - count({missing}) or {expected}"
    return [
        graph(
            "NVLink traffic",
            "All links together. None during multi-GPU training is bad: the job hangs, or talks "
            "over PCIe.",
            "Bps",
            Series("to the GPU", all_links(health.NVLINK_RECEIVE), Color.FIRST),
            Series("from the GPU", all_links(health.NVLINK_TRANSMIT), Color.SECOND),
            absent=NO_NVLINK,
        ).axis_soft_max(1e9),
        graph(
            "NVLinks",
            "Fewer usable links than expected are bad. Many cards use only some of those fitted.",
            "none",
            Series("usable", f"{usable} or {not_missing}", Color.FIRST),
            limit("expected", expected),
            Series("fitted", f"count({state})", Color.SECOND, dashed=True),
            absent=NO_NVLINK,
        ).decimals(0),
        events(
            "NVLink errors",
            "Any recovery is bad, and so are thousands of CRC errors a minute.",
            Series("{{kind}}", all_links(health.NVLINK_ERRORS, "kind")),
            names=in_turn("crc", "replay", "receive", "symbol")
            | {"integrity": Color.PLAIN, "recovery": Color.WARNING, "recovery_failed": Color.FAULT},
            absent=NO_NVLINK,
        ),
    ]


def _mig() -> list[Panel]:
    used, total = CARD(gpu.MIG_MEMORY_USED), CARD(gpu.MIG_MEMORY_TOTAL)
    return [
        table(
            "MIG instances",
            "Each instance has its own memory, so a full one is bad while the card has room.",
            [Key("gpu_instance", "Instance", 100), Key("profile", "Profile", from_rows=True)],
            [
                Column("Used", used, "bytes"),
                bar("Of its memory", f"{used} / {total}", width=160),
                share("SM", CARD(gpu.MIG_SM_ACTIVITY)),
                share("Tensor", CARD(gpu.MIG_TENSOR_ACTIVITY)),
                share("DRAM", CARD(gpu.MIG_DRAM_ACTIVITY)),
            ],
            rows=CARD(gpu.MIG_INFO),
            absent=NO_MIG,
        ),
        graph(
            "SM activity by MIG instance",
            "One instance at 100% beside idle ones is a bad split of the card.",
            "percentunit",
            Series("instance {{gpu_instance}}", reading(gpu.MIG_SM_ACTIVITY, by="gpu_instance")),
            absent="No MIG instance reports this",
        ),
    ]


def rows() -> list[Row]:
    xids, *ecc = _errors()
    return [
        Row("Who uses it", _users()),
        Row("Xids and ECC", [Line(6, [xids]), Line(6, ecc)]),
        Row("PCIe and NVLink", [Line(7, _pcie()), Line(7, _nvlink())]),
        Row("MIG", [Line(7, _mig())]),
    ]
