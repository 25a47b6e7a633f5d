"""Distributed jobs: a hung rank, a slow one, and pauses that are neither."""

from tests.alerts.cases import case
from tests.alerts.site import Thing

JOB = {"owner": "ada", "pipeline": "train", "variant": "default", "rank_job": "41.0"}
BACKWARD = {"function": "train", "file": "train.py", "line": 88, "calls": "backward"}
LOGGING = {"function": "log_metrics", "file": "utils.py", "line": 20, "calls": "lock.acquire"}
STALL, RESUMED = 2, 20
NEXT = " Keep the ranks' stacks, then restart the job from its checkpoint."


class Rank(Thing):
    """Healthy, unless the case says otherwise."""

    dashboard = "job", "owner", "pipeline", "rank_job"

    def __init__(self, node, number):
        super().__init__(node, **JOB, rank=number)
        self.number, self.gpu = number, node.gpu()
        self.host = {"gpu": self.gpu.labels["gpu"], "uuid": self.gpu.uuid, "slurm_job": 41}
        self.set("rank_info", 1, **self.host)
        self.set("rank_pid", 4000 + number)
        self.set("rank_last_progress_timestamp_seconds", lambda minute: 60 * minute)
        self.set("rank_last_work_timestamp_seconds", lambda minute: 60 * minute)
        self.works(sync=0.5, data=0.02)

    def works(self, sync, data, steps=5):
        self.count("rank_steps_total", steps)
        self.count("rank_sampled_seconds_total", 1)
        self.count("rank_sync_wait_seconds_total", sync)
        self.count("rank_data_wait_seconds_total", data)

    def stalls(
        self,
        state="waiting",
        code=BACKWARD,
        collectives=500,
        works_until=STALL,
        resumed=RESUMED,
        **labels,
    ):
        def frozen(start, earlier=0):
            still = 60 * start - earlier
            return lambda minute: still if start <= minute < resumed else 60 * minute

        self.set("rank_last_progress_timestamp_seconds", frozen(STALL, 1 - self.number / 100))
        self.set("rank_last_work_timestamp_seconds", frozen(works_until))
        self.set("rank_collectives_total", collectives)
        self.count("rank_steps_total", {0: 5, STALL: 0, resumed: 5})
        code = {} if state in ("ended", "stopped", "silent") else code
        stalled = {STALL + 0.5: int(state != "ended"), resumed: None}
        stack = f"{state}-{code.get('line')}"
        self.set("rank_stalled", stalled, state=state, stack=stack, **code, **labels)
        # Left to themselves, these would raise GpuJobHung.
        self.gpu.set("gpu_power_watts", {0: 690, STALL: 90, resumed: 690})
        self.gpu.set("gpu_memory_utilization_ratio", {0: 0.6, STALL: 0, resumed: 0.6})
        return self

    def is_named(self, alert, start, end, description=None):
        url = f"http://{self.labels['instance']}:10445/"
        says = {"description": description, "workloads": "Slurm job 41 of ada", "stacks_url": url}
        self.fires(alert, start, end, description and says, **self.host)


def job(site, nodes=2, each=2, size=None):
    ranks = []
    for number in range(nodes):
        node = site.node(f"node-{number + 1}")
        node.set("rank_job_size", size or nodes * each, **JOB)
        ranks += (here := [Rank(node, len(ranks) + offset) for offset in range(each)])
        node.step = node.pipeline("train").stage("step", role="step", gpus=[it.gpu for it in here])
    if nodes > 1:
        site.finding_may_be["JobHung"] = ("warning",)
    return ranks


def stalled_job(site, odd, nodes=2, size=None, **how):
    """The last rank stalls as `odd` says, and the others as `how` says."""
    *others, last = ranks = job(site, nodes, 4 // nodes, size)
    for rank in others:
        rank.stalls(**how)
    last.stalls(**odd)
    for node in {rank.node for rank in ranks}:
        node.step.stuck(STALL, RESUMED)
    return ranks


@case()
def rank_deadlocked_on_the_other_node(site):
    """Neither PipelineStalled nor GpuJobHung pages as well, however long it lasts."""
    last = stalled_job(site, {"state": "other", "code": LOGGING, "collectives": 499})[-1]
    says = (
        "Job 41.0 (train) has stopped. Rank 3 on node-2, PID 4003, GPU 1, stands still in"
        " log_metrics (utils.py:20). Each of 3 ranks waits in backward (train.py:88)." + NEXT
    )
    last.is_named("JobHung", STALL + 3, RESUMED, says)


@case()
def rank_behind_in_the_same_call(site):
    """Only its sequence number tells it from the others."""
    stalled_job(site, {"collectives": 498}, nodes=1)[-1].is_named("JobHung", STALL + 3, RESUMED)


@case()
def rank_in_another_collective(site):
    odd = {"code": LOGGING | {"calls": "barrier"}, "collectives": 501}
    stalled_job(site, odd, nodes=1)[-1].is_named("JobHung", STALL + 3, RESUMED)


@case()
def rank_that_has_died(site):
    stalled_job(site, {"state": "ended"}, nodes=1)[-1].is_named("JobHung", STALL + 3, RESUMED)


@case(minutes=40)
def ranks_whose_exporter_has_left(site):
    """The page stands after the half hour for which their last samples are looked for."""
    *others, last = job(site, nodes=3, each=1)
    for rank in others:
        rank.stalls(resumed=38)
        rank.node.step.stuck(STALL, 38)
    last.node.rewrite("", STALL, 41)
    site.finding_may_be["JobHung"] = (None,)  # The node that it names says nothing.
    last.is_named("JobHung", STALL + 14, 38)


@case()
def rank_whose_gpu_has_failed(site):
    last = stalled_job(site, {}, nodes=1)[-1]
    last.gpu.xid(79, STALL)
    last.gpu.fires("GpuXidCritical", STALL + 3, 26, xid=79)
    last.is_named("JobHung", STALL + 3, RESUMED)


@case()
def rank_in_a_file_call(site):
    last = stalled_job(site, {"state": "io", "code": LOGGING}, nodes=1)[-1]
    last.is_named("JobHung", STALL + 14, RESUMED)


@case()
def job_with_ranks_that_no_exporter_sees(site):
    last = stalled_job(site, {"state": "other", "code": LOGGING}, size=8)[-1]
    last.is_named("JobHung", STALL + 14, RESUMED)


@case()
def job_that_hangs_in_its_first_step(site):
    odd = {"state": "other", "code": LOGGING, "starting": "true"}
    stalled_job(site, odd, nodes=1, starting="true")[-1].is_named("JobHung", STALL + 14, RESUMED)


@case()
def suspended_job(site):
    """Each rank last reported at another moment, so their sequence numbers differ."""
    odd = {"state": "stopped", "collectives": 497}
    first, *_ = stalled_job(site, odd, nodes=1, state="stopped")
    first.fires("JobHung", STALL + 14, RESUMED, rank="", slurm_job=41)


@case(short_of="JobHung")
def long_checkpoint_on_one_rank(site):
    """It lasts for 18 minutes, which would raise PipelineStalled and GpuJobHung too."""
    stalled_job(site, {"state": "other", "code": LOGGING, "works_until": RESUMED})


@case(minutes=70)
def rank_that_works_for_an_hour_without_progress(site):
    first, last = job(site, nodes=1)
    first.stalls(resumed=66)
    last.stalls("other", LOGGING, works_until=66, resumed=66)
    last.node.step.stuck(STALL, 66)
    last.is_named("JobHung", STALL + 61, 66)


@case(short_of="JobHung")
def validation_on_one_node(site):
    """Rank 0 goes on taking steps, over a loader of its own."""
    first, *others = job(site)
    first.set("rank_collectives_total", 500)
    for rank in others:
        rank.stalls()
    others[-1].node.step.stuck(STALL, RESUMED)


@case()
def slow_loader_on_the_other_node(site):
    *others, last = job(site, nodes=4, each=1)
    for rank in others:
        rank.works(sync={0: 0.68, 15: 0.5}, data=0.02)
    last.works(sync={0: 0.2, 15: 0.5}, data={0: 0.5, 15: 0.02})
    last.gpu.count("gpu_busy_seconds_total", 0.8)
    says = (
        "Job 41.0 (train) loses 48% of each step to rank 3 on node-4, GPU 0. It waits for its data"
        " 50% of the time. Its node's status page shows where its time goes."
    )
    last.is_named("JobRankSlow", 11, 18, says)


@case()
def rank_with_a_slow_gpu(site):
    """Every rank waits alike, so only its own node can tell."""
    last = job(site)[-1]
    last.set("rank_slow_ratio", {0: 0.3, 15: None}, cause="gpu_clock")
    last.is_named("JobRankSlow", 10, 16)


@case(short_of="JobRankSlow")
def rank_that_is_a_little_slow(site):
    first, last = job(site, nodes=2, each=1)
    first.works(sync=0.29, data=0.02)
    last.works(sync=0.1, data=0.02)


@case()
def rank_that_is_faster_than_the_rest(site):
    job(site)[-1].works(sync=0.9, data=0.02)


@case()
def tasks_that_do_not_wait_for_each_other(site):
    job(site)[-1].works(sync=0.1, data=0.6, steps=2)


@case()
def loader_that_its_busy_gpu_hides(site):
    *others, last = job(site)
    for rank in others:
        rank.works(sync=0.9, data=0.02)
    last.works(sync=0.5, data=0.42)
