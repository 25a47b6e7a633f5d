"""MIG instances. A change of mode or layout makes the monitor open the GPU again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from gpuvitals.catalog import gpu
from gpuvitals.nvml import identity
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.library import UNSUPPORTED, Code, Device, NvmlError
from gpuvitals.nvml.origins import Call, Function, Gpm
from gpuvitals.nvml.reading_types import Reading, Series, Single, Spread, Tier
from gpuvitals.nvml.topics.load import GPM_ACTIVITIES
from gpuvitals.nvml.topics.memory import memory_calls, parts

_USUAL_SLOTS, _MOST_SLOTS = 7, 64
_MODE = Call("MigMode")


def mode(capabilities: Capabilities) -> int | None:
    answer: int | None = capabilities.ask(_MODE, watch=True)
    return answer


def devices(capabilities: Capabilities) -> dict[int, Device]:
    """The MIG devices, by slot."""
    if mode(capabilities) != 1:
        return {}
    slots = min(capabilities.ask(Call("MaxMigDeviceCount")) or _USUAL_SLOTS, _MOST_SLOTS)
    found = {}
    for slot in range(slots):
        if capabilities.ask(_occupant(slot), watch=True):
            with suppress(NvmlError):  # If the instance has just gone, the watch will notice.
                found[slot] = capabilities.device.mig_device(slot)
    return found


def instances(capabilities: Capabilities) -> dict[str, Device]:
    """A MIG device for each GPU instance, by its id."""
    found = {
        identity.number(each, "GpuInstanceId"): each for each in devices(capabilities).values()
    }
    return {instance: device for instance, device in found.items() if instance}


def mig(capabilities: Capabilities) -> Iterator[Reading]:
    if (on := mode(capabilities)) is not None:
        capabilities.gpu_values.put(gpu.MIG_MODE, (), on)
    seen = set()
    for device in devices(capabilities).values():
        instance = identity.number(device, "GpuInstanceId")
        if not instance:
            continue
        profile = identity.text(device, "Name").partition(" MIG ")[2]
        compute_instance = identity.number(device, "ComputeInstanceId")
        labels = instance, compute_instance, profile, identity.text(device, "UUID")
        capabilities.gpu_values.put(gpu.MIG_INFO, labels, 1)
        # Compute instances share their GPU instance's memory, which must count once.
        if instance not in seen:
            seen.add(instance)
            yield from _instance(device, instance)


def _instance(device: Device, instance: str) -> Iterator[Reading]:
    spread = partial(_memory, instance)
    yield Spread(gpu.MIG_MEMORY_USED, *memory_calls(device), spread=spread, tier=Tier.MEDIUM)
    for number, _of_gpu, metric in GPM_ACTIVITIES:
        activity = Gpm(number, int(instance), per=100)
        yield Single(metric, activity, labels=(instance,), tier=Tier.SLOW)


def _memory(instance: str, answer: Sequence[int]) -> dict[Series, float]:
    values = parts(answer, gpu.MIG_MEMORY_TOTAL, gpu.MIG_MEMORY_FREE, gpu.MIG_MEMORY_USED)
    return {(metric, (instance,)): value for metric, value in values.items()}


def _occupant(slot: int) -> Function:
    def read(parent: Device) -> tuple[str, ...]:
        """NVML reuses slots, handles and ids, so only the UUID shows that an instance is new."""
        try:
            device = parent.mig_device(slot)
        except NvmlError as error:
            if error.code == Code.NOT_FOUND or error.code in UNSUPPORTED:
                return ()
            raise
        return identity.text(device, "UUID"), identity.number(device, "GpuInstanceId")

    origin = Function("MigDeviceHandleByIndex", read)
    origin.request = origin.name, slot
    return origin
