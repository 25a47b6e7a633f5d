"""Which nodes are watched."""

from dashboards.kit.promql import NODES
from gpuvitals.catalog import driver, exporter, gpu, host
from gpuvitals.catalog.alerts.node import GPUVITALS_DOWN

_DOWN = f'alertname="{GPUVITALS_DOWN.name}"'
_NAMED_JOB = NODES("up", "job=<<job>>")
# A dead exporter serves no build_info, but its alert knows it under any job name.
_KNOWN = f"{NODES(exporter.BUILD_INFO)} or {NODES('ALERTS', _DOWN)}"
# With the job variable on All, `up` alone would bring in every other target of the site.
SCRAPED = f"({_NAMED_JOB} or ({NODES('up')} and on (job) ({_KNOWN})))"
SIMULATED = NODES(exporter.BUILD_INFO, 'simulated="true"')
# Only where a GPU should be: a node that just runs pipelines needs no driver.
NO_DRIVER = (
    f"{NODES(driver.NVML_UP)} == 0 unless {NODES(driver.NVML_RELEASED)} == 1"
    f" and on (job, instance) ({NODES(gpu.UP)} or {NODES(host.EXPECTED_GPUS)} > 0)"
)
