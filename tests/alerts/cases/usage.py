"""Pods and jobs that hold GPUs and leave them idle."""

from tests.alerts.cases import case
from tests.alerts.site import Thing

NEXT_STEP = (
    " End it, or ask for GPUs only when it needs them. If it must stand by, excuse it in"
    " --alerts.config."
)


class Workload(Thing):
    dashboard = "usage", "workload_namespace", "user"

    def __init__(self, node, **names):
        super().__init__(node, **names)
        self.names = names
        del self.labels["instance"]

    def holds(self, node, busy=0, timeline=1, **labels):
        gpu = node.gpu()
        gpu.count("gpu_busy_seconds_total", busy)
        gpu.set("gpu_utilization_ratio", busy)
        gpu.set("gpu_workload_info", timeline, **self.names, **labels)
        return gpu


def pod(node, name):
    return Workload(node, workload_namespace="ml", workload_pod=name)


@case(68)
def pod_that_touches_none_of_its_eight_gpus_gets_one_ticket(site):
    node = site.node(team="vision")
    idle = pod(node, "notebook")
    held = {0: 1, 66: None}
    for number in range(7):
        idle.holds(node, timeline=held, workload_container=f"c{number % 2}")
    borrowed = idle.holds(node, 0.9, held)
    borrowed.set("gpu_process_utilization_ratio", 0.9, program="train.py", user="bob")
    node.set("kubelet_up", {0: 1, 45: 0, 47: 1})
    node.rewrite("gpu_workload_info", 45, 47)
    node.outage(30, 31.5, restart=True)
    node.outage(62, 63.5)
    says = "Pod ml/notebook holds 8 GPUs and runs next to nothing there." + NEXT_STEP
    idle.fires("WorkloadGpusIdle", 60, 66, says)


@case(68)
def idle_slurm_job_on_two_nodes_gets_one_ticket_until_it_works(site):
    first, second = site.node(rack="r1"), site.node("node-2", rack="r2")
    job = Workload(first, slurm_job=41, user="ada")
    del job.labels["rack"]
    job.holds(first, 0.009)
    Workload(second, slurm_job=41, user="root").holds(second, {0: 0, 63: 1})
    says = "Slurm job 41 of ada holds 2 GPUs and runs next to nothing there." + NEXT_STEP
    job.fires("WorkloadGpusIdle", 60, 64, says)


@case(68, short_of="WorkloadGpusIdle")
def workloads_that_start_slowly_pause_or_work_lightly(site):
    node = site.node()
    pod(node, "starting").holds(node, {0: 0, 59: 1})
    pod(node, "between-epochs").holds(node, {0: 0, 20: 1, 21: 0})
    pod(node, "ended").holds(node, timeline={0: 1, 59: None})
    pod(node, "light").holds(node, 0.011)
    pod(node, "transcoder").holds(node).set("gpu_engine_utilization_ratio", 0.3, engine="encoder")


@case(68)
def jobs_that_may_be_working_elsewhere(site):
    first, second, third = (site.node(f"node-{n}", rack=f"r{n}") for n in (1, 2, 3))
    for number in (1, 2, 3):
        Workload(first, slurm_job=number, user="ada").holds(first)
    Workload(second, slurm_job=1, user="root").holds(second, 1)
    (lost := Workload(second, slurm_job=2, user="ada").holds(second, 1)).set("gpu_up", {0: 1, 2: 0})
    lost.fires("GpuDown", 4, 69)
    Workload(third, slurm_job=3, user="ada").holds(third)
    third.leave_discovery(2, 69)


@case(68)
def idle_gpus_that_are_no_teams_fault(site):
    node = site.node()
    (partly_unknown := pod(node, "a100-mig")).holds(node, None)
    partly_unknown.holds(node)
    pod(node, "time-sliced").holds(node).set("gpu_workload_info", 1, **pod(node, "other").names)
    (desktop := node.gpu()).count("gpu_busy_seconds_total", 0)
    desktop.set("gpu_processes", 1, program="ipykernel_launcher", user="ada")
    demo = site.node("demo")
    demo.set("build_info", 1, version="1", simulated="true")
    Workload(demo, slurm_job=4106, user="ada").holds(demo)
