"""Objectives and regressions."""

from tests.alerts.cases import case

NO_VERDICT = "No stage is known to be saturated: look for slow inputs, bursts or a slow dependency."
BURNS = "StageP95LatencyHigh StageP99LatencyHigh PipelineP95LatencyHigh PipelineP99LatencyHigh"
CODE = {"function": "refill_cache", "file": "app.py", "line": 12}
TAILS = [
    (
        {"cause": "queue", "stage": "resize", "queue": "decoded"},
        "wait their turn in queue decoded, before resize. The cause is queue: the status page says"
        " what they wait behind, and which stage needs workers.",
    ),
    (
        {"cause": "input", "stage": "resize"},
        "have larger inputs in stage resize. The cause is input: shrink or cap large inputs, or"
        " give them workers of their own.",
    ),
    (
        {"cause": "compute", "stage": "(untimed)", **CODE},
        "do extra work outside every stage, at refill_cache (app.py:12). The cause is compute:"
        " make that work cheaper, or do it in the background.",
    ),
    (
        {"cause": "wait", "stage": "resize", **CODE},
        "wait for I/O, a lock or a dependency in stage resize, at refill_cache (app.py:12). The"
        " cause is wait: give that call a timeout, or make it ahead of time.",
    ),
    (
        {"cause": "gc"},
        "meet a garbage collection. The cause is gc: try gc.freeze() after start-up.",
    ),
    (
        {"cause": "contention", "queue": "decoded"},
        "wait for a core or the GIL in queue decoded. The cause is contention: it needs more"
        " cores, a higher CPU limit, or processes for the GIL.",
    ),
    (
        {"cause": "gpu", "stage": "infer"},
        "meet a throttled or shared GPU in stage infer. The cause is gpu: check the GPU for"
        " throttling, and for other programs.",
    ),
    (
        {"cause": "allocator", "stage": "infer"},
        "wait for the GPU's allocator in stage infer. The cause is allocator: leave more GPU"
        " memory free, or warm up with the largest input.",
    ),
    (
        {"cause": "queue", "stage": "resize", "queue": "decoded", **CODE},
        "wait their turn in queue decoded, before resize, at refill_cache (app.py:12). The cause is"
        " queue: speed up that code, which the items ahead run.",
    ),
]


def _both_levels(site, items=10):
    pipeline = site.node().pipeline()
    pipeline.traffic(items)
    return pipeline, pipeline.stage("resize", items)


def _buckets(timed, **per_second):
    """Items a second that take up to 10, 20, 40 and 80 ms, and longer, each count cumulative."""
    for name, rates in per_second.items():
        edge = "+Inf" if name == "all" else int(name.removeprefix("ms")) / 1000
        timed.count(f"{timed.level}_duration_seconds_bucket", rates, le=edge)


def _burst(site, items, late):
    """All come at minute 2."""
    levels = _both_levels(site)
    for timed in levels:
        timed.set(f"{timed.level}_items_total", {0: 0, 2: items})
        for objective in "p95", "p99":
            timed.set(f"{timed.level}_over_objective_total", {0: 0, 2: late}, objective=objective)
    return levels


def _fire_both(levels, start, end):
    for timed in levels:
        for name in "p95", "p99":
            alert = f"{timed.level.title()}{name.upper()}LatencyHigh"
            timed.fires(alert, start, end, objective=name)


def _slows_down(stage, quick, slow, items=10):
    """From minute 35 to 60, the p95 is 95% of the way to `slow` seconds instead of to `quick`."""
    stage.count("stage_duration_seconds_bucket", {0: items, 35: 0, 60: items}, le=quick)
    for edge in slow, "+Inf":
        stage.count("stage_duration_seconds_bucket", items, le=edge)


@case()
def p95_just_over_twice_its_budget(site):
    pipeline, stage = _both_levels(site)
    for timed in pipeline, stage:
        timed.objective("p95", 0.02, {0: 1.01, 15: 0})
        _buckets(timed, ms20=9, ms40=10, all=10)
    stage.set("pipeline_bottleneck", 1, bound="cpu")
    miss = "on node-1: 10.1% of items miss the p95 objective of 20ms. The p95 is 30ms."
    verdict = {
        "verdict": "The bottleneck is resize, bound by cpu: add workers, or make it cheaper."
    }
    says = verdict | {"description": f"Stage resize of thumbnails {miss}"}
    stage.fires("StageP95LatencyHigh", 3, 16, says, objective="p95")
    says = verdict | {"description": f"thumbnails {miss}"}
    pipeline.fires("PipelineP95LatencyHigh", 3, 16, says, objective="p95")


@case()
def p99_just_over_twice_its_budget_and_past_the_top_bucket(site):
    """The top edge is not passed off as the p99."""
    pipeline, stage = _both_levels(site)
    for timed in pipeline, stage:
        timed.objective("p99", 0.05, {0: 0.21, 15: 0})
        timed.count(f"{timed.level}_overflow_total", 0.21)
        _buckets(timed, ms80=9.79, all=10)
    miss = "on node-1: 2.1% of items miss the p99 objective of 50ms."
    says = {"verdict": NO_VERDICT, "description": f"Stage resize of thumbnails {miss}"}
    stage.fires("StageP99LatencyHigh", 3, 16, says, objective="p99")
    says = {"verdict": NO_VERDICT, "description": f"thumbnails {miss}"}
    pipeline.fires("PipelineP99LatencyHigh", 3, 16, says, objective="p99")


@case(short_of=BURNS)
def just_under_twice_the_budget(site):
    for timed in _both_levels(site):
        timed.objective("p95", 0.02, 0.99)
        timed.objective("p99", 0.05, 0.19)


@case(75)
def bad_minutes_in_an_hour_that_stays_just_under(site):
    for timed in _both_levels(site):
        timed.objective("p95", 0.02, {0: 0, 62: 10, 67.5: 0})
        timed.objective("p99", 0.05, {0: 0, 62: 7.6, 63.5: 0})


@case()
def resolves_once_five_minutes_are_just_under(site):
    levels = _both_levels(site)
    for timed in levels:
        timed.objective("p95", 0.02, {0: 10, 2: 0.99})
        timed.objective("p99", 0.05, {0: 10, 2: 0.19})
    _fire_both(levels, 3, 7)


@case(75)
def every_item_slow_after_a_good_hour(site):
    _, stage = _both_levels(site)
    stage.objective("p99", 0.05, {0: 0, 60: 10, 68: 0})
    stage.fires("StageP99LatencyHigh", 64, 73, objective="p99")


@case()
def one_slow_item_in_a_trickle(site):
    for timed in _both_levels(site, items=1 / 60):
        for objective in "p95", "p99":
            timed.set(f"{timed.level}_over_objective_total", {0: 0, 3: 1}, objective=objective)


@case()
def just_enough_items_to_judge(site):
    _fire_both(_burst(site, items=100, late=11), 4, 7)


@case()
def one_item_too_few_to_judge(site):
    _burst(site, items=99, late=50)


@case()
def one_slow_item_too_few_to_judge(site):
    _burst(site, items=100, late=9)


@case()
def slow_job_that_has_finished(site):
    pipeline, stage = _both_levels(site, items={0: 10, 2: 0})
    pipeline.set("pipeline_processes", {0: 1, 2: 0})
    for timed in pipeline, stage:
        timed.objective("p95", 0.02, {0: 10, 2: 0})
        timed.objective("p99", 0.05, {0: 10, 2: 0})


@case()
def same_pipeline_of_two_owners_on_two_nodes(site):
    """Only the slow one alerts, and a verdict that keeps changing does not page again."""
    for node in site.node("node-1", namespace="gpu"), site.node("node-2", namespace="gpu"):
        for owner in "ada", "bob":
            stage = node.pipeline('サムネ "v2"\\', owner).stage("re\nsize")
            stage.objective("p99", 0.05)
    stage.objective("p99", 0.05, {0: 1, 15: 0})
    stage.set("pipeline_bottleneck", {0: 1, 2.5: None}, bound="contention")
    stage.set("pipeline_bottleneck", {2.5: 1, 3: None, 8: 1}, bound="io")
    says = {
        "description": 'Stage re\nsize of サムネ "v2"\\ on node-2:'
        " 10% of items miss the p99 objective of 50ms.",
        "verdict": "The bottleneck is re\nsize, bound by contention:"
        " more threads will not help; it needs cores, or processes for the GIL.",
    }
    stage.fires("StageP99LatencyHigh", 3, 19, says, objective="p99")


def _late_pipelines(site, *verdicts):
    """One for each verdict. Each fires another alert, so that promtool can tell them apart."""
    for alert, verdict in zip(BURNS.split(), verdicts, strict=False):
        pipeline = site.node().pipeline(alert)
        pipeline.traffic(10)
        timed = pipeline.stage("resize") if alert.startswith("Stage") else pipeline
        objective = "p95" if "P95" in alert else "p99"
        timed.objective(objective, 0.05, 2)
        subject = f"Stage resize of {alert}" if alert.startswith("Stage") else alert
        miss = f"{subject} on node-1: 20% of items miss the {objective} objective of 50ms."
        timed.fires(alert, 3, 5, {"description": miss, "verdict": verdict}, objective=objective)
        yield pipeline


def _with_tails(site, tails):
    late = _late_pipelines(site, *(f"Slow items {text}" for _, text in tails))
    for pipeline, (labels, _) in zip(late, tails, strict=True):
        pipeline.set("pipeline_tail_info", 1, **labels)


@case(4)
def slow_items_with_a_cause_in_their_own_path(site):
    _with_tails(site, TAILS[:4])


@case(4)
def slow_items_with_a_cause_beside_them(site):
    _with_tails(site, TAILS[4:8])


@case(4)
def slow_items_that_queue_behind_known_code(site):
    _with_tails(site, TAILS[8:])


@case(4)
def slow_items_whose_cause_is_unsure_or_not_all(site):
    """A known cause outranks "unknown", and the commoner of two known ones is given."""
    (waits, waiting), (collects, collecting) = TAILS[3:5]
    bottleneck = "The bottleneck is resize, bound by cpu: add workers, or make it cheaper."
    unknown, seldom_known, changing, saturated = _late_pipelines(
        site,
        "No stage is known to be saturated, and the cause of the slow items is unknown: the"
        " status page says why, and shows where their time went.",
        f"Slow items {waiting}",
        f"Slow items {collecting}",
        f"{bottleneck} Slow items {collecting}",
    )
    unknown.set("pipeline_tail_info", 1, cause="unknown")
    site.node().pipeline(unknown.labels["pipeline"], "bob").set("pipeline_tail_info", 1, **waits)
    seldom_known.set("pipeline_tail_info", {0: 1, 2: None, 2.5: 1}, cause="unknown")
    seldom_known.set("pipeline_tail_info", {2: 1, 2.5: None}, **waits)
    changing.set("pipeline_tail_info", {0: 1, 3: None}, **collects)
    changing.set("pipeline_tail_info", {3: 1}, **waits)
    saturated.set("pipeline_bottleneck", 1, stage="resize", bound="cpu")
    saturated.set("pipeline_tail_info", 1, **collects)


@case(70)
def stage_with_no_objective_slows_down(site):
    stage = site.node().pipeline().stage("resize")
    _slows_down(stage, quick=0.01, slow=0.0212)
    says = {
        "description": "Stage resize of thumbnails on node-1: the p95 is 2.2 times that of the"
        " past day. See what changed when it rose: a release, the inputs or the node.",
        "verdict": NO_VERDICT,
    }
    stage.fires("StageLatencyRegressed", 53, 64, says)


@case(70, short_of="StageLatencyRegressed")
def slowdowns_that_are_no_regression(site):
    pipeline = site.node().pipeline()
    _slows_down(pipeline.stage("not_quite_doubled"), quick=0.01, slow=0.019)
    _slows_down(pipeline.stage("microseconds"), quick=0.0001, slow=0.005)
    _slows_down(pipeline.stage("trickle", items=0.19), quick=0.01, slow=1, items=0.19)
    _slows_down(within_objective := pipeline.stage("has_objective"), quick=0.01, slow=1)
    within_objective.objective("p99", 2)
