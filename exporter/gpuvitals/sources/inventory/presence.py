"""Which GPUs should be here, and which of them are not.

A container that is meant to have every GPU, and has one that failed, looks like a container that
was given only some. Without `--expect.all-gpus` it misses a GPU whose failure is in the kernel log
only if it has had that GPU before, or if it has all the others.
"""

from collections.abc import Mapping
from typing import NamedTuple

from gpuvitals.catalog import driver, gpu, host, reasons
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.inventory.bus import BusGpus
from gpuvitals.sources.inventory.known import KnownGpu
from gpuvitals.sources.pci import pci_address
from gpuvitals.sources.source import Draft


class ListedGpu(NamedTuple):
    card: GpuLabels
    name: str
    address: str
    up: bool


def list_gpus(draft: Draft) -> list[ListedGpu]:
    """Those that NVML has named since we started, whether or not they answer now."""
    info, up = gpu.INFO, draft.family(gpu.UP)
    return [
        ListedGpu(
            card := info.pick(GpuLabels, key),
            info.label("name", key),
            pci_address(info.label("pci_bus_id", key)),
            bool(up.get(card)),
        )
        for key in draft.family(info)
    ]


def is_complete(draft: Draft) -> bool:
    """Whether NVML has listed all that it will, which may be nothing."""
    if draft.family(driver.NVML_UP).get(()):
        return not draft.family(driver.NVML_GPUS_AWAITED)
    errors = draft.family(driver.NVML_ERROR)
    return bool(errors) and not errors.keys() & {(reasons.INITIALIZING,), (reasons.RELEASED,)}


def learn(known: dict[str, KnownGpu], listed: list[ListedGpu], bus: BusGpus | None) -> None:
    """A new GPU takes the place of one that has gone, so that a replaced card is not missed."""
    slots = {each.address for each in known.values()}
    for each in sorted(listed, key=lambda each: each.address not in slots):
        uuid = each.card.uuid
        if uuid not in known:
            gone = _absent(known, listed, bus)
            same_slot = [other for other in gone if known[other].address == each.address]
            if gone:
                del known[(same_slot or gone)[0]]
            known[uuid] = KnownGpu(each.address)
        elif each.address and each.address != known[uuid].address:
            # Its links depend on its slot.
            known[uuid] = KnownGpu(each.address, has_had_ecc=known[uuid].has_had_ecc)


def forget_removed(
    known: dict[str, KnownGpu], listed: list[ListedGpu], bus: BusGpus | None, ack: Ack
) -> None:
    """A card that is still on the bus has not been removed, so it is still expected."""
    for uuid in _absent(known, listed, bus):
        address = known[uuid].address
        if ack.covers(uuid) and not _is_on_the_bus(address, listed, bus):
            del known[uuid]
            ack.done.append(
                f"{uuid}, which was at {address or 'no address'}, is no longer expected."
            )


def write(
    known: dict[str, KnownGpu],
    listed: list[ListedGpu],
    bus: BusGpus | None,
    failed: Mapping[str, str],
    out: Draft,
) -> None:
    # In a container, a GPU that fails is another's, unless we have had it ourselves.
    had = {each.address for each in known.values()}
    missing = {
        (address, ""): reason
        for address, reason in failed.items()
        if all(each.address != address for each in listed)
        and not (bus and (address in bus.with_guests or (bus.shared and address not in had)))
    }
    for uuid in _absent(known, listed, bus):
        address = known[uuid].address
        off_the_bus = bus and not _is_on_the_bus(address, listed, bus)
        reason = reasons.NOT_ON_THE_BUS if off_the_bus else reasons.NOT_LISTED
        missing[address, uuid] = missing.pop((address, ""), reason)
    for (address, uuid), reason in sorted(missing.items()):
        out.set(host.MISSING_GPU, (address, uuid, reason), 1)
    # With no bus to read and no GPU known, the count is unknown, not 0.
    if bus or listed or missing:
        out.set(host.EXPECTED_GPUS, (), max(len(listed) + len(missing), bus.expected if bus else 0))


def _absent(known: dict[str, KnownGpu], listed: list[ListedGpu], bus: BusGpus | None) -> list[str]:
    """The UUIDs that NVML does not list, but for those that a guest or another container has."""

    def is_with_others(address: str) -> bool:
        lent = bus is not None and (bus.shared or address in bus.with_guests)
        return lent and _is_on_the_bus(address, listed, bus)

    here = {each.card.uuid for each in listed}
    return [
        uuid
        for uuid, each in known.items()
        if uuid not in here and not is_with_others(each.address)
    ]


def _is_on_the_bus(address: str, listed: list[ListedGpu], bus: BusGpus | None) -> bool:
    """When a card goes, the firmware may give its address to another, which then does not count."""
    return bool(bus and address in bus.present) and all(each.address != address for each in listed)
