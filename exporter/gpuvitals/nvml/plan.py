"""Reads what is due, in as few calls as it can, and moves to a fallback when a call fails.

A call or field that is unsupported, forbidden or missing from the library is not asked for again
until the GPU is next opened. One that fails in another way, or that used to work, is tried again
with the slow tier and counted in `nvml_call_errors_total`. Its collector counts as failing only if
the reading is then absent, and the error was not a refusal.
"""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterable

from gpuvitals.catalog import driver
from gpuvitals.catalog.metric import PREFIX
from gpuvitals.nvml.gpu_values import GpuValues
from gpuvitals.nvml.library import GPU_DOWN, UNSUPPORTED, Code, Device, NvmlError
from gpuvitals.nvml.origins import Field, Memo, Origin
from gpuvitals.nvml.reading_types import Reading, Tier


class Schedule:
    """Counts intervals, including those missed during a hang, and says which tiers are due."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._periods = {tier: max(1, min(tier, int(tier / interval))) for tier in Tier}
        self._time = time.monotonic()
        self._before = self._count = 0

    def advance(self, *, everything: bool = False) -> None:
        now = time.monotonic()
        self._before = self._count
        self._count += max(1, round((now - self._time) / self._interval))
        if everything:
            self._before -= Tier.SLOW
        self._time = now

    def leave_out_refresh(self) -> None:
        """Does not count the time that this refresh took.

        Otherwise more readings would fall due at each refresh of a slow driver, which would slow it
        further.
        """
        self._time = time.monotonic()

    def due(self, tier: Tier) -> bool:
        period = self._periods[tier]
        return self._count // period != self._before // period

    def due_groups(self) -> list[tuple[Tier, int]]:
        """Each tier has as many groups as its value, and they fall due in turn."""
        return [
            (tier, offset)
            for tier, period in self._periods.items()
            for count in range(max(self._before, self._count - period), self._count)
            for offset in range(~count % period, tier, period)
        ]


class ReadingPlan:
    def __init__(self, device: Device, gpu_values: GpuValues, readings: Iterable[Reading]) -> None:
        self.seconds: dict[str, float] = {}
        """Time taken in the last read, by collector."""
        self.errors: dict[NvmlError, str] = {}
        """The last read's failures, other than probes for support, with the call of each."""
        self.answered = False
        """Whether the last read had any good answer."""
        self.postponed = False
        """Whether a call has been postponed since its owner last cleared this."""
        self._device, self._gpu_values = device, gpu_values
        self._readings = list(readings)
        self._troubled: dict[Reading, int] = {}
        self._fallbacks: set[tuple[str, str]] = set()
        self._changed = False
        self._groups: dict[tuple[Tier, int], list[Reading]] = {}
        self._eager: list[Reading] = []

    @property
    def failing(self) -> frozenset[str]:
        """The collectors that lack a reading for any reason other than that it is unsupported."""
        return frozenset(
            reading.collector
            for reading, code in self._troubled.items()
            if code not in UNSUPPORTED and reading.origins and reading.settled is None
        )

    @property
    def silent(self) -> bool:
        """Whether several calls failed and none worked, which means that the GPU has failed."""
        asks_plenty = not self._groups or (Tier.FAST, 0) in self._groups
        return asks_plenty and not self.answered and len(self.errors) > 1

    def read_all(self) -> None:
        """The first read, which finds out what is supported."""
        self._begin()
        # GPM measures between two samples, so it has nothing to say the first time.
        self._read(self._read(self._readings))
        self._groups = _stagger(each for each in self._readings if each.origins and each.tier)
        self._eager = [each for each in self._readings if each.origins and each.is_eager]

    def read_due(self, schedule: Schedule) -> None:
        self._begin()
        due: list[Reading] = []
        for group in schedule.due_groups():
            due += self._groups.get(group, ())
        gpu_values = self._gpu_values
        due += [
            each for each in self._eager if each not in due and each.is_wanted_early(gpu_values)
        ]
        if self._troubled and schedule.due(Tier.SLOW):
            # Retry the first choice of readings that used to work, or that failed for no clear
            # reason.
            for reading in self._troubled:
                self._switch(reading, reading.origins[0] if reading.origins else None)
            due = list(dict.fromkeys([*due, *self._troubled]))
        self._read(due)

    def _begin(self) -> None:
        self.seconds, self.errors, self.answered = defaultdict(float), {}, False

    def _read(self, readings: list[Reading]) -> list[Reading]:
        """Returns those that have no data yet."""
        device, seconds = self._device, self.seconds
        memo: Memo = {}
        early = []
        while readings:
            to_read, readings = self._fetch_fields(readings, memo), []
            started = time.perf_counter()
            for reading, origin in to_read:
                raw = origin.read(device, memo)
                if type(raw) is not NvmlError:
                    self.answered = True
                    if raw != reading.settled:
                        self._take(reading, origin, raw)
                else:
                    reading.settled = None
                    reading.withdraw(self._gpu_values)
                    if raw.code == Code.NO_DATA:
                        early.append(reading)
                    elif self._fall_back(reading, origin, raw):
                        readings.append(reading)
                ended = time.perf_counter()
                seconds[reading.collector] += ended - started
                started = ended
        if self._changed:
            self._note_fallbacks()
        return early

    def _fetch_fields(self, readings: list[Reading], memo: Memo) -> list[tuple[Reading, Origin]]:
        """Returns all but the readings whose field is as it was, which most of them are."""
        batches: dict[bool, list[tuple[Reading, Field]]] = {False: [], True: []}
        to_read: list[tuple[Reading, Origin]] = []
        for reading in readings:
            if type(origin := reading.origin) is Field:
                batches[origin.apart].append((reading, origin))
            elif origin:
                to_read.append((reading, origin))
        changed: list[tuple[Reading, Origin]] = []
        for batch in filter(None, batches.values()):
            self._fetch_batch(batch, memo)
            news = [each for each in batch if memo[each[1].id] != each[0].settled]
            self.answered |= len(news) < len(batch)
            changed += news
        return changed + to_read

    def _fetch_batch(self, batch: list[tuple[Reading, Field]], memo: Memo) -> None:
        # A counter and its rate share a field.
        ids = tuple({field.id: None for _, field in batch})
        started = time.perf_counter()
        try:
            memo.update(zip(ids, self._device.fields(ids), strict=True))
        except NvmlError as error:
            memo.update(dict.fromkeys(ids, error.without_frames()))
            if error.code not in UNSUPPORTED and error.code != Code.POSTPONED:
                self.errors[error] = "FieldValues"
        seconds, share = self.seconds, (time.perf_counter() - started) / len(batch)
        for reading, _ in batch:
            seconds[reading.collector] += share

    def _take(self, reading: Reading, origin: Origin, raw: object) -> None:
        if reading.settled is None:
            reading.proven.add(origin)
            if origin is reading.origins[0]:
                self._troubled.pop(reading, None)
            self._changed |= origin is not reading.first_choice
        reading.settled = raw if reading.take(raw, origin, self._gpu_values) else None

    def _fall_back(self, reading: Reading, origin: Origin, error: NvmlError) -> bool:
        """True if there is another origin to try at once."""
        if error.code in GPU_DOWN:
            self.errors.setdefault(error, origin.name)
            raise error
        following = next(iter(reading.origins[reading.origins.index(origin) + 1 :]), None)
        unsupported = error.code in UNSUPPORTED
        probe = unsupported and origin not in reading.proven
        if probe:
            reading.origins.remove(origin)
        else:
            self._troubled[reading] = error.code
        if error.code == Code.POSTPONED:
            self.postponed = True
        elif not probe or error.code == Code.NO_PERMISSION:
            self.errors.setdefault(error, origin.name)
        if following or unsupported:
            self._switch(reading, following)
        return following is not None

    def _switch(self, reading: Reading, origin: Origin | None) -> None:
        reading.origin, reading.settled = origin, None
        self._changed = True

    def _note_fallbacks(self) -> None:
        in_use = {
            (each.metric.name.removeprefix(PREFIX), each.origin.name)
            for each in self._readings
            if each.origin in each.proven and each.origin and each.origin is not each.first_choice
            if not each.metric.internal
        }
        for labels in self._fallbacks - in_use:
            self._gpu_values.remove(driver.NVML_FALLBACK, labels)
        for labels in sorted(in_use):
            self._gpu_values.put(driver.NVML_FALLBACK, labels, 1)
        self._fallbacks, self._changed = in_use, False


def _stagger(readings: Iterable[Reading]) -> dict[tuple[Tier, int], list[Reading]]:
    """Spreads each tier's calls over its period, so that no refresh is a burst."""
    offsets: dict[Hashable, int] = {}
    groups = defaultdict(list)
    for reading in readings:
        offset = offsets.setdefault(reading.batch, len(offsets)) % reading.tier
        groups[reading.tier, offset].append(reading)
    return dict(groups)
