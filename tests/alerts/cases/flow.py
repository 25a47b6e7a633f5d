"""Stalls, queues and errors."""

from tests.alerts.cases import case

STALL = {0: 10, 2: 0, 22: 10}
HELD = {0: 0, 2: 1, 22: 0}


def _training(site, pause):
    """A loop over a loader, whose body takes from minute 2 to `pause`."""
    gpu = site.node().gpu()
    job = gpu.node.pipeline("train")
    for name, role in ("fetch", "fetch"), ("dataloader", "loader"):
        job.stage(name, {0: 10, 2: 0, pause: 10}, busy={0: 0.1, 2: 0, pause: 0.1}, role=role)
    job.queue("prefetch", 100, producer="fetch", consumer="dataloader")
    job.stage("step", role="step", gpus=[gpu]).stuck(2, pause)
    return gpu, job


def _misses_objective(pipeline):
    pipeline.traffic(10)
    pipeline.objective("p99", 0.5, {0: 10, 15: 0})
    pipeline.fires("PipelineP99LatencyHigh", 3, 20, objective="p99")


@case()
def stuck_stage(site):
    """The stages that it holds back, or leaves with nothing to do, are not named."""
    pipeline = site.node().pipeline()
    pipeline.stage("decode", STALL)
    pipeline.queue("incoming", 100, consumer="decode")
    pipeline.queue("decoded", 100, put_blocked=HELD, producer="decode", consumer="resize")
    (resize := pipeline.stage("resize")).stuck(2, 22)
    pipeline.queue("resized", 0, get_blocked=HELD, producer="resize", consumer="compress")
    pipeline.stage("compress", STALL)
    says = (
        "Stage resize of thumbnails on node-1 has stopped finishing items,"
        " while work waits. Take a stack dump (py-spy dump), then restart it."
    )
    resize.fires("PipelineStalled", 17, 23, says)


@case()
def dead_consumer_behind_a_growing_queue(site):
    pipeline = site.node().pipeline()
    pipeline.stage("decode")
    pipeline.queue("decoded", lambda minute: 3 * minute, producer="decode", consumer="resize")
    pipeline.stage("resize", STALL).fires("PipelineStalled", 17, 23)


@case(short_of="PipelineStalled")
def checkpoint_of_fourteen_minutes(site):
    gpu, _ = _training(site, pause=16)
    gpu.set("gpu_power_watts", {0: 690, 2: 110, 16: 690})
    gpu.set("gpu_memory_utilization_ratio", {0: 0.6, 2: 0, 16: 0.6})


@case(40)
def long_validation_on_the_gpu(site):
    _training(site, pause=35)


@case(40)
def pause_with_just_enough_memory_traffic(site):
    _training(site, pause=35)[0].set("gpu_memory_utilization_ratio", 0.051)


@case()
def pause_with_too_little_memory_traffic(site):
    gpu = site.node().gpu()
    gpu.set("gpu_memory_utilization_ratio", 0.049)
    (step := gpu.node.pipeline().stage("step", role="step", gpus=[gpu])).stuck(2, 22)
    step.fires("PipelineStalled", 17, 22)


@case(40)
def item_that_outlasts_three_times_its_objective(site):
    stage = site.node().pipeline().stage("render")
    stage.stuck(2, 35)
    stage.objective("p99", 300)
    stage.fires("PipelineStalled", 27, 35)


@case()
def stage_is_held_back_if_it_waits_for_room_most_of_the_time(site):
    node = site.node()
    for name, blocked in ("held", 0.51), ("stuck", 0.49):
        pipeline = node.pipeline(name)
        (stage := pipeline.stage("decode")).stuck(2, 22)
        pipeline.queue("decoded", put_blocked=blocked, producer="decode", consumer="resize")
    stage.fires("PipelineStalled", 17, 22)


@case(40)
def long_validation_with_a_loader_of_its_own(site):
    gpu, job = _training(site, pause=35)
    gpu.set("gpu_memory_utilization_ratio", 0.01)
    job.stage("validation", {0: 0, 2: 10, 35: 0}, role="loader")


@case()
def counts_that_stand_still_in_a_full_folder_are_no_stall(site):
    pipeline = site.node().pipeline()
    pipeline.dashboard = pipeline.node.dashboard
    pipeline.set("pipeline_processes_unable_to_report", {2: 1})
    pipeline.stage("resize").stuck(2, 26)
    pipeline.fires("PipelineCannotReport", 7, 26)


@case()
def idle_pipeline(site):
    pipeline = site.node().pipeline()
    pipeline.queue("incoming", 0, get_blocked=1, consumer="resize")
    pipeline.stage("resize", items={0: 10, 2: 0}, busy=0).objective("p99", 0.05)


@case()
def finished_job_that_left_work_behind(site):
    pipeline = site.node().pipeline()
    pipeline.set("pipeline_processes", {0: 1, 2: 0})
    pipeline.queue("incoming", 40, scope="shared", consumer="resize")
    pipeline.stage("resize", items={0: 10, 2: 0})


@case(40)
def item_of_half_an_hour_within_its_objective(site):
    stage = site.node().pipeline().stage("render")
    stage.stuck(2, 32)
    stage.objective("p99", 3600)


@case()
def watched_queue_that_another_node_serves(site):
    for instance, items in ("node-1", 10), ("node-2", 0):
        pipeline = site.node(instance).pipeline()
        pipeline.queue("uploads", 5, scope="watched", consumer="resize")
        pipeline.stage("resize", items)


@case()
def stall_behind_a_lost_gpu_pages_once(site):
    gpu, _ = _training(site, pause=22)
    gpu.node.rewrite("gpu_", 2, 21)
    gpu.set("gpu_up", {0: 1, 2: 0, 21: 1})
    gpu.fires("GpuDown", 4, 21)


@case()
def full_queue_while_an_objective_is_missed(site):
    pipeline = site.node().pipeline()
    _misses_objective(pipeline)
    says = (
        "Queue decoded of thumbnails was 91% full on average over five minutes, and each item waits"
        " behind the rest. Speed up"
        " the stage after the last full queue, or shed load; a longer queue only adds latency."
    )
    pipeline.queue("decoded", 91, put_blocked=0.5).fires("QueueSaturated", 6, 20, says)


@case()
def watched_queue_counts_once(site):
    for instance in "node-1", "node-2":
        _misses_objective(pipeline := site.node(instance).pipeline())
        queue = pipeline.queue("uploads", 95, scope="watched")
    queue.fires("QueueSaturated", 6, 20, instance="")


@case(short_of="QueueSaturated")
def queue_just_under_nine_tenths_full(site):
    _misses_objective(pipeline := site.node().pipeline())
    pipeline.queue("decoded", 89)


@case()
def full_prefetch_buffer(site):
    """Another owner's missed objective does not count."""
    node = site.node()
    _misses_objective(node.pipeline(owner="bob"))
    pipeline = node.pipeline()
    pipeline.stage("decode")
    pipeline.queue("decoded", 100, put_blocked=0.7, producer="decode", consumer="resize")
    pipeline.stage("resize", busy=1, in_flight=1).objective("p99", 0.5)


@case()
def failing_stage(site):
    stage = site.node().pipeline().stage("decode")
    stage.count("stage_errors_total", {0: 0.51, 15: 0})
    says = (
        "Stage decode of thumbnails on node-1 raised on 5.1% of its items in the last five minutes."
        " The exceptions are in the program's log."
    )
    stage.fires("StageErrorsHigh", 11, 16, says)


@case()
def failing_job_that_has_ended(site):
    pipeline = site.node().pipeline()
    pipeline.set("pipeline_processes", {0: 1, 13: 0})
    stage = pipeline.stage("decode", items={0: 10, 13: 0})
    stage.count("stage_errors_total", {0: 5, 13: 0})
    stage.fires("StageErrorsHigh", 11, 13)


@case(short_of="StageErrorsHigh")
def few_errors(site):
    pipeline = site.node().pipeline()
    pipeline.stage("decode").count("stage_errors_total", 0.49)
    pipeline.stage("trickle", items=0.01).count("stage_errors_total", 2.9 / 300)


@case(35)
def failed_scrapes_neither_delay_nor_repeat_the_page_for_a_stall(site):
    stage = site.node().pipeline().stage("resize")
    stage.stuck(2, 32)
    stage.node.outage(11, 12)
    stage.node.outage(20, 21)
    stage.node.set("up", {0: 1, 11: 0, 12: 1, 20: 0, 21: 1})
    stage.fires("PipelineStalled", 17, 32)


@case(35)
def failed_scrape_under_another_job_name_does_not_repeat_the_page_for_a_stall(site):
    stage = site.node(job="gpu-nodes").pipeline().stage("resize")
    stage.stuck(2, 32)
    stage.node.outage(20, 21)
    stage.fires("PipelineStalled", 17, 32)


@case(30)
def stall_ends_with_its_node(site):
    stage = site.node().pipeline().stage("resize")
    stage.stuck(2, 31)
    stage.node.outage(19.5, 31)
    stage.fires("PipelineStalled", 17, 21)
    stage.node.fires("GpuvitalsDown", 22, 31)


@case()
def too_many_stages(site):
    pipeline = site.node().pipeline()
    pipeline.set("pipeline_over_limit", {0: 1000, 15: 0}, kind="stage")
    says = (
        "ada is over the limit on stages on node-1, so further ones are left out."
        " Look for an id in the names of thumbnails."
    )
    pipeline.fires("PipelineOverLimit", 10, 15, says, kind="stage")


@case(short_of="PipelineOverLimit")
def too_many_stages_while_two_versions_overlap(site):
    site.node().pipeline().set("pipeline_over_limit", {0: 600, 9: 0}, kind="stage")


@case()
def full_segment_folder(site):
    """Once a pipeline is known to suffer, the alert names it instead."""
    node = site.node()
    node.set("segment_folder_full", {0: 1, 16: 0})
    pipeline = node.pipeline()
    pipeline.dashboard = node.dashboard
    pipeline.set("pipeline_processes_unable_to_report", {0: 0, 8: 2, 16: 0})
    says = (
        " on node-1 is unable to report: the segment folder has no room."
        " Free some space there before the program ends."
    )
    node.fires("PipelineCannotReport", 5, 8, "A new program" + says)
    pipeline.fires("PipelineCannotReport", 13, 16, "thumbnails" + says)


@case(short_of="PipelineCannotReport")
def segment_folder_that_is_full_for_a_moment(site):
    node = site.node()
    node.set("segment_folder_full", {0: 1, 4: 0})
    node.pipeline().set("pipeline_processes_unable_to_report", {0: 1, 4: 0})


@case(short_of="PipelineStalled")
def tasks_and_requests_that_never_end_with_nothing_behind_them(site):
    pipeline = site.node().pipeline()
    for role in ("task", "handler"):
        pipeline.stage(role, role=role).stuck(3, 40)
