"""The ranks of distributed jobs"""

from gpuvitals.catalog.labels import PlaceLabels, RankHost, RankJobLabels, RankLabels
from gpuvitals.catalog.metric import FLAG, Group

JOB_SIZE = Group("pipelines", RankJobLabels._fields).gauge(
    "rank_job_size", "The number of ranks that the job has, on all its nodes."
)

_rank = Group("pipelines", RankLabels._fields)
INFO = _rank.gauge("rank_info", "1, with the rank's GPU and its workload.", *RankHost._fields)
PID = _rank.gauge("rank_pid", "The rank's process id, as it sees it. Absent once it has ended.")
STEPS = _rank.counter(
    "rank_steps_total", "Steps that it has finished. Absent for a loop that has no loader."
)
STEP_SECONDS = _rank.counter(
    "rank_step_seconds_total", "Time in its steps, which includes its waits for the other ranks."
)
DATA_WAIT = _rank.counter("rank_data_wait_seconds_total", "Time that it has waited for its loader.")
SAMPLED = _rank.counter(
    "rank_sampled_seconds_total", "Time for which its loop's stack has been sampled."
)
SYNC_WAIT = _rank.counter(
    "rank_sync_wait_seconds_total",
    "The part of the sampled time in calls that wait for the other ranks or for its GPU. A slow rank has less of it than the rest.",
)
COLLECTIVES = _rank.counter(
    "rank_collectives_total",
    "Collectives that it has begun: the sequence number of PyTorch's default process group.",
)
LAST_PROGRESS = _rank.gauge(
    "rank_last_progress_timestamp_seconds",
    "When it last finished a step or another item. If it times none, when it last began a collective.",
)
LAST_WORK = _rank.gauge(
    "rank_last_work_timestamp_seconds",
    "When it last made progress or showed a sign of work: a stack that changes, bytes read or written, or CPU time in a child.",
)
STALLED = _rank.gauge(
    "rank_stalled",
    "Present while it has made no progress for longer than its pace allows, with where it is: 1 if it has an item in progress or waits for the others, else 0. The state is waiting, polling, io, other, unknown, stopped, silent or ended. Ranks with the same stack have the same stack label.",
    *PlaceLabels._fields,
    valid=FLAG,
)
