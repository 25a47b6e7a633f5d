"""Joins the schedulers' allocations and the processes' cgroups into one row per workload."""

from collections import defaultdict

from gpuvitals.catalog import Metric, gpu, workloads
from gpuvitals.catalog.labels import GpuLabels, WorkloadLabels
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Family, GpuProcess, Labels
from gpuvitals.sources.processes.inspector import Inspector
from gpuvitals.sources.processes.usage import usage
from gpuvitals.sources.source import Draft
from gpuvitals.sources.users import user_name
from gpuvitals.sources.workloads import slurm
from gpuvitals.sources.workloads.cgroups import Membership, membership_of
from gpuvitals.sources.workloads.devices import Container, GpuInstance, find_holders
from gpuvitals.sources.workloads.kubelet import NO_PODS, Kubelet, Pods

MAX_POLL_SECONDS = 10.0

_NO_CONTAINER = Container()


class WorkloadSource:
    collector = "workloads"

    def __init__(self, settings: Settings) -> None:
        self._inspector = Inspector(lambda pid: membership_of(pid, settings.procfs))
        self._users = Inspector(user_name)
        self._jobs_dir = settings.slurm_jobs_dir
        self._kubelet = None
        if settings.kubelet_socket:
            period = min(10 * settings.interval, MAX_POLL_SECONDS)
            self._kubelet = Kubelet(settings.kubelet_socket, settings.pod_logs_dir, period)
        self._layout: object = None
        self._mig_info: Family = {}
        self._processes: tuple[GpuProcess, ...] = ()
        self._holders: dict[GpuInstance, set[Container]] = {}
        self._families: dict[Metric, dict[Labels, float]] = {}

    def read(self, draft: Draft) -> None:
        pods = self._kubelet.pods if self._kubelet else NO_PODS
        info, mig_info = draft.family(gpu.INFO), self._mig_layout(draft)
        jobs = slurm.read_jobs(self._jobs_dir) if self._jobs_dir else []
        if moved := (pods, jobs, info, mig_info) != self._layout:
            self._layout = pods, jobs, info, mig_info
            self._holders = find_holders(pods.allocations, info, mig_info)
        complete = self._inspector.complete and self._users.complete
        if moved or draft.processes != self._processes or not complete:
            self._processes = draft.processes
            self._families = self._build(pods, jobs, info)
        draft.series.update(self._families)
        if self._kubelet and self._kubelet.up is not None:
            draft.set(workloads.KUBELET_UP, (), int(self._kubelet.up))

    def close(self) -> None:
        if self._kubelet:
            self._kubelet.close()

    def _mig_layout(self, draft: Draft) -> Family:
        """The MIG instances, including the last known ones of GPUs that are down.

        A GPU that is down lists no instances, which is just when we need to know whose pods it had.
        """
        up = draft.family(gpu.UP)
        kept = {
            labels: 1.0
            for labels in self._mig_info
            if up.get(gpu.MIG_INFO.pick(GpuLabels, labels)) == 0
        }
        self._mig_info = {**kept, **draft.family(gpu.MIG_INFO)}
        return self._mig_info

    def _build(
        self, pods: Pods, jobs: list[slurm.Job], info: Family
    ) -> dict[Metric, dict[Labels, float]]:
        gpus = (gpu.INFO.pick(GpuLabels, labels) for labels in info)
        indices = {each.uuid: each.gpu for each in gpus}
        memberships = self._inspector.facts(process.pid for process in self._processes)
        alike: dict[tuple[str, str, Membership | None], list[GpuProcess]] = defaultdict(list)
        for process in self._processes:
            if process.pid in memberships:
                alike[process.uuid, process.gpu_instance, memberships[process.pid]].append(process)

        groups: dict[Labels, list[GpuProcess]] = defaultdict(list)
        at_work: set[tuple[GpuInstance, Container]] = set()
        jobs_at_work: set[tuple[GpuInstance, str]] = set()
        for (uuid, instance, membership), processes in alike.items():
            device, whole_gpu = GpuInstance(uuid, instance), GpuInstance(uuid)
            holders = self._holders.get(device) or self._holders.get(whole_gpu, set())
            container = _container_of(membership, holders, pods)
            job = (membership.slurm_job, membership.user) if membership else ("", "")
            if container.pod or any(job):
                groups[_key(indices.get(uuid, ""), device, container, *job)] += processes
                at_work |= {(device, container), (whole_gpu, container)}
                jobs_at_work.add((device, job[0]))
        idle = [
            _key(indices[device.uuid], device, container)
            for device, holders in self._holders.items()
            for container in sorted(holders)
            if (device, container) not in at_work
        ]
        users = self._users.facts(job.uid for job in jobs)
        idle += [
            _key(indices[device.uuid], device, _NO_CONTAINER, job.number, users[job.uid])
            for device, job in slurm.find_devices(jobs, jobs_at_work, info, self._mig_info)
            if (device, job.number) not in jobs_at_work and job.uid in users
        ]
        return {
            workloads.WORKLOAD_INFO: dict.fromkeys([*groups, *idle], 1),
            **usage(groups, workloads.WORKLOAD_MEMORY, workloads.WORKLOAD_UTILIZATION),
        }


def _key(
    index: str, device: GpuInstance, container: Container, slurm_job: str = "", user: str = ""
) -> Labels:
    return GpuLabels(index, device.uuid) + WorkloadLabels(
        gpu_instance=device.instance,
        workload_namespace=container.namespace,
        workload_pod=container.pod,
        workload_container=container.name,
        slurm_job=slurm_job,
        user=user,
    )


def _container_of(membership: Membership | None, holders: set[Container], pods: Pods) -> Container:
    """The container that a process runs in, given those that hold its device.

    It is empty if we cannot be sure.
    """
    if membership is None:
        return _only(holders)
    if not membership.pod_uid:
        return _NO_CONTAINER
    if membership.container:
        holders = {holder for holder in holders if holder.name == membership.container}
    if not pods.names:
        return _only(holders)
    if not (pod := pods.names.get(membership.pod_uid)):
        return _NO_CONTAINER  # It is newer than the kubelet's last answer.
    holder = _only({holder for holder in holders if (holder.namespace, holder.pod) == pod})
    # A pod can use a GPU that it never requested, and it is still named then.
    return holder if holder.pod else Container(*pod, membership.container)


def _only(containers: set[Container]) -> Container:
    return next(iter(containers)) if len(containers) == 1 else _NO_CONTAINER
