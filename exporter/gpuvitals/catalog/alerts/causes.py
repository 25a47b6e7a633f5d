"""Which pipelines a faulty GPU holds back, so that the GPU's alert is the only page."""

from gpuvitals.catalog.alerts.model import RuleGroup
from gpuvitals.catalog.alerts.shared import GPU, HELD_BACK, PIPELINE, SLOWDOWNS

# A GPU counts as a pipeline's cause if the exporter's verdict says that a stage waits for a GPU,
# and it is that stage's GPU. A lost GPU counts for every pipeline that uses it. Neither counts while
# the verdict names another kind of bottleneck. Once one of a pipeline's latency alerts fires, the
# others are no longer kept quiet, and they join its notification. A pipeline that turns late after
# the GPU's page is named when that page repeats.

_CAUSE_PAGES = "pipeline:gpuvitals_pipeline_cause_pages:info"
_STAGES_CAUSE_PAGES = "stage:gpuvitals_stage_cause_pages:info"
UNLESS_ITS_CAUSE_PAGES = {
    "pipeline": f"unless on ({PIPELINE}) {_CAUSE_PAGES}",
    "stage": f"unless on ({PIPELINE}, stage) {_STAGES_CAUSE_PAGES}",
}

_FAULTS = f'alertname=~"GpuDown|{SLOWDOWNS}"'
_BLAMED = "stage:gpuvitals_stage_waits_for_gpu:info"

_causes = RuleGroup("gpuvitals-causes", "30s")

_causes.record(
    _BLAMED,
    f"""
        group by ({PIPELINE}, stage) (
          last_over_time(gpuvitals_pipeline_bottleneck{{bound="gpu"}}[2m])
          or last_over_time(gpuvitals_pipeline_tail_info{{cause="gpu"}}[2m])
        )
    """,
    comment="The stages that the exporter has lately found to wait for a GPU.",
)
_causes.record(
    HELD_BACK,
    f"""
        group without (stage, mig_uuid) (
          gpuvitals_stage_gpu_info and on ({PIPELINE}, stage) {_BLAMED}
          or gpuvitals_stage_gpu_info
          and on ({PIPELINE}) ({_BLAMED} unless on ({PIPELINE}, stage) gpuvitals_stage_gpu_info)
          or gpuvitals_stage_gpu_info and on ({GPU}) ALERTS{{alertname="GpuDown"}}
        )
        and on ({GPU}) ALERTS{{{_FAULTS}}}
        unless on ({PIPELINE}) gpuvitals_pipeline_bottleneck{{bound!="gpu"}}
    """,
    comment="Each pipeline with the faulty GPU that it waits for. A stage that names no GPU of its "
    "own waits for those of its pipeline.",
)
_causes.record(
    _CAUSE_PAGES,
    f"""
        group without (uuid) (
          last_over_time({HELD_BACK}[5m])
          and on ({GPU}) last_over_time(ALERTS{{{_FAULTS}, severity="critical", alertstate="firing"}}[5m])
          or {HELD_BACK}
          and on ({GPU}) ALERTS{{{_FAULTS}, severity="critical"}}
          unless on ({PIPELINE}) pipeline:gpuvitals_pipeline_late:info offset 5m
        )
        unless on ({PIPELINE}) ALERTS{{alertname=~"(Stage|Pipeline)P9[59]LatencyHigh", alertstate="firing"}}
    """,
    comment="Pipelines whose own alerts would only repeat a GPU's page. That lasts for five minutes "
    "after the fault, while its late items are still in their window. A fault that is about to page "
    "counts for five minutes only, since one that comes and goes may never page. A pipeline that has "
    "paged already is left out, or its page would be called resolved.",
)
_causes.record(
    _STAGES_CAUSE_PAGES,
    f"""
        group by ({PIPELINE}, stage) (
          gpuvitals_stage_gpu_info and on ({PIPELINE}, uuid) last_over_time({HELD_BACK}[5m])
          or last_over_time({_BLAMED}[5m]) unless on ({PIPELINE}, stage) gpuvitals_stage_gpu_info
        )
        and on ({PIPELINE}) {_CAUSE_PAGES}
    """,
    comment="Their stages that use that GPU, or wait for a GPU and name none. Any other is late for "
    "a reason of its own.",
)
