"""Findings and verdicts of programs, as the diagnosis would give them."""

from gpuvitals.diagnosis.report import Code, Finding, StageView, Verdict
from rig.standin import uuid


def late(pipeline="thumbnails", next_step="Wait and see."):
    return Finding(
        severity="critical",
        alert="PipelineP99LatencyHigh",
        check="pipelines",
        uuid=None,
        labels={"owner": "alice", "pipeline": pipeline, "variant": "default", "objective": "p99"},
        summary=f"{pipeline} missed its p99 objective.",
        next_step=next_step,
        runbook="/runbooks/PipelineP99LatencyHigh",
    )


def verdict(state="bottleneck", pipeline="thumbnails", stages=1, function="shrink"):
    views = tuple(
        StageView(
            stage=f"resize{number or ''}",
            role="",
            workers=1,
            saturation=1 / (number + 1),
            split=None,
            items_per_second=5.0,
            errors=0,
            latency=None,
            objectives={},
            gpus=(uuid(1),),
        )
        for number in range(stages)
    )
    found = {}
    if state == "bottleneck":
        code = Code(function=function, file="app.py", line=7, calls=None, stage="resize", share=0.9)
        found = {"bottleneck": "resize", "bound": "cpu", "code": (code,)}
    return Verdict(
        owner="alice",
        pipeline=pipeline,
        variant="default",
        state=state,
        summary=f"It is {state}.",
        advice="Try more workers.",
        window_seconds=5.0,
        stages=views,
        **found,
    )
