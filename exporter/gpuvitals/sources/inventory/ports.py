"""Which InfiniBand and RoCE ports should be active, and how fast."""

from gpuvitals.catalog import infiniband
from gpuvitals.catalog.labels import PortLabels
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.source import Draft


def write(known: dict[PortLabels, float], draft: Draft, out: Draft) -> None:
    if infiniband.ACTIVE not in draft.series:  # The collector is off, or has no readings.
        return
    states = {PortLabels._make(key): up for key, up in draft.family(infiniband.ACTIVE).items()}
    active = [port for port, up in states.items() if up]
    # A new port takes the place of one that has gone, since a new naming scheme may have renamed
    # it. A bond takes the place of two.
    replaced = sum(2 if "bond" in port.device else 1 for port in active if port not in known)
    for port in sorted(known.keys() - states.keys())[:replaced]:
        del known[port]
    for port in active:
        known[port] = max(known.get(port, 0), draft.family(infiniband.RATE).get(port, 0))
    for port, rate in sorted(known.items()):
        out.set(infiniband.RATE_EXPECTED, port, rate)
    for port in sorted({*states, *known}):
        out.set(infiniband.ACTIVE, port, states.get(port, 0))


def accept(known: dict[PortLabels, float], ack: Ack, draft: Draft) -> None:
    for port in [port for port in known if ack.covers(port.device)]:
        if draft.family(infiniband.ACTIVE).get(port):
            known[port], outcome = 0, "its present rate is now the expected one"
        else:
            del known[port]
            outcome = "it is no longer expected to be active"
        ack.done.append(f"Port {port.port} of {port.device}: {outcome}.")
