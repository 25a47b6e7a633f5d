"""The journal"""

from gpuvitals.catalog.gpu import GPU
from gpuvitals.catalog.metric import FLAG, Group

RECENT_FAULTS_DAYS = 30
RECENT_FAULTS = Group("journal", GPU).gauge(
    "gpu_recent_faults",
    f"Separate failures of this GPU in the last {RECENT_FAULTS_DAYS} days, across reboots, or since gpuvitals ack --repaired. Unless it is 0, it outlives a lost GPU.",
)
JOURNAL_UP = Group("journal").gauge(
    "journal_up", "1 while the journal can be read and written.", valid=FLAG
)
