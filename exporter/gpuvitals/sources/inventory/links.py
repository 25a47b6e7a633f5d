"""What each GPU's PCIe link and NVLinks should be. Many are narrow or unused by design.

A PCIe link should have as many lanes as both its card and its slot. Where sysfs shows no slot, or
an emulated one, it should have the most that it has had at this address.

An NVLink that has been up should stay usable for traffic. A GPU is also compared with the best one
of its model. Modules on a board, which are known by their name or their fabric, may differ in pairs
if none has all its links. A PCIe card is compared only if it has some links and no other card has
the same number.
"""

import re
from collections import defaultdict
from collections.abc import Callable

from gpuvitals.catalog import exporter, gpu, health
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.sources.inventory.known import KnownGpu
from gpuvitals.sources.inventory.presence import ListedGpu
from gpuvitals.sources.source import Draft

_USABLE = (1, 2)  # up, asleep
# A module on a board is wired like its neighbours. A card's bridges are whatever was fitted.
_MODULE = re.compile(r"SXM|HBM\d|\bG?[BH]\d{2,3}\b")
_CARD = re.compile(r"PCIe|NVL", re.IGNORECASE)


def write_pcie_width(
    each: ListedGpu,
    known: KnownGpu,
    wanted: int | None,
    slot_width: Callable[[str], int | None],
    draft: Draft,
    out: Draft,
) -> None:
    width = draft.family(health.PCIE_WIDTH).get(each.card)
    if not width:
        return
    most = draft.family(health.PCIE_WIDTH_MAX).get(each.card) or width
    expected = known.pcie_width = max(known.pcie_width, int(width))
    evidence = "history"
    if wanted:
        expected, evidence = min(wanted, max(int(most), expected)), "flag"
    elif width < max(most, expected) and (slot := slot_width(each.address) or 0) >= width:
        # A slot that shares its lanes has fewer once its neighbour is filled. One that claims fewer
        # than the link has is emulated.
        expected, evidence = min(slot, max(int(most), expected)), "slot"
    out.set(health.PCIE_WIDTH_EXPECTED, (*each.card, evidence), expected)


def write_nvlinks(
    listed: list[ListedGpu], known: dict[str, KnownGpu], has_guests: bool, draft: Draft, out: Draft
) -> None:
    states: dict[GpuLabels, dict[str, float]] = defaultdict(dict)
    for key, state in draft.family(health.NVLINK_STATE).items():
        link = health.NVLINK_STATE.label("link", key)
        states[health.NVLINK_STATE.pick(GpuLabels, key)][link] = state
    trained = {
        each.card: {link for link, state in states[each.card].items() if state} for each in listed
    }
    # A driver may stop answering for a link that is down, but a failed read proves nothing.
    all_read = draft.family(exporter.COLLECTOR_SUCCESS).get(("nvlink",))
    in_mig_mode = {key for key, on in draft.family(gpu.MIG_MODE).items() if on}
    # MIG, or a guest, takes a GPU's links down, and with them the far ends on the GPUs that it is
    # wired to. Behind a switch there are no such ends.
    far_ends_are_off = (has_guests or in_mig_mode) and not draft.family(health.FABRIC_STATE)
    for each in listed:
        if not each.up or each.card in in_mig_mode:
            continue
        own, now = known[each.card.uuid], states[each.card]
        own.nvlinks = sorted({*own.nvlinks, *trained[each.card]}, key=int)
        expected = trained[each.card] if far_ends_are_off else {*own.nvlinks}
        alike = [other.card for other in listed if other.name == each.name and other != each]
        best = max(alike, key=lambda card: len(trained[card]), default=each.card)
        # Some of a mesh's GPUs, as a virtual machine gets them, differ in pairs. So do cards with
        # more or fewer bridges.
        odd_one_out = all(len(trained[card]) != len(trained[each.card]) for card in alike)
        if _is_on_a_board(each, draft):
            comparable = odd_one_out or not trained[each.card] or all(states[best].values())
        else:
            comparable = odd_one_out and bool(trained[each.card])
        if comparable and not own.unlike_its_neighbours:
            expected = max(expected, trained[best], key=len)
        if expected:
            out.set(health.NVLINKS_EXPECTED, each.card, len(expected))
        usable = {link for link, state in now.items() if state in _USABLE}
        if len(usable) < len(expected):
            for link in sorted(expected - usable, key=int):
                if link in now or all_read:
                    out.set(health.NVLINK_MISSING, (*each.card, link), 1)


def _is_on_a_board(each: ListedGpu, draft: Draft) -> bool:
    is_module = _MODULE.search(each.name) or each.card in draft.family(health.FABRIC_STATE)
    return bool(is_module) and not _CARD.search(each.name)
