"""Where a value comes from: a field, a getter, a GPM metric or a function."""

from collections.abc import Callable, Hashable
from typing import Any

from gpuvitals.nvml.library import NO_INSTANCE, Device, NvmlError

Memo = dict[Hashable, Any]
"""The answers of one refresh, by `Origin.request`, so that readings share a call."""

# The GPM metrics behind our own: one call gives them all.
_GPM_METRICS = (1, 2, 3, 5, 10, 20, 21)


class Origin:
    """`times` and `per` take NVML's unit to the metric's, and keep integers exact."""

    def __init__(self, name: str, request: Hashable, times: int = 1, per: int = 1) -> None:
        self.name, self.request, self.times, self.per = name, request, times, per

    def read(self, device: Device, memo: Memo) -> Any:
        """The raw value, or the `NvmlError` that stands in its place."""
        answer = memo.get(self.request)
        if answer is None:
            try:
                answer = self._fetch(device)
            except NvmlError as error:
                answer = error.without_frames()
            memo[self.request] = answer
        return answer if type(answer) is NvmlError else self._pick(answer)

    def _fetch(self, device: Device) -> Any:
        raise NotImplementedError

    def _pick(self, answer: Any) -> Any:
        return answer


class Field(Origin):
    """A field. Due fields are fetched in one batch, and those marked `apart` in a second one."""

    def __init__(
        self,
        number: int,
        scope: int = 0,
        *,
        times: int = 1,
        per: int = 1,
        name: str = "",
        apart: bool = False,
    ) -> None:
        self.id, self.apart = (number, scope), apart
        super().__init__(name or f"field_{number}", self.id, times, per)

    def _fetch(self, device: Device) -> Any:
        return device.fields((self.id,))[0]


class Call(Origin):
    """A numeric getter's output number `at`, or all its outputs for None."""

    def __init__(
        self,
        name: str,
        *arguments: int,
        at: int | None = 0,
        times: int = 1,
        per: int = 1,
        device: Device | None = None,
    ) -> None:
        super().__init__(name, (name, arguments, id(device)), times, per)
        self._arguments, self._at, self._device = arguments, at, device

    def _fetch(self, device: Device) -> Any:
        return (self._device or device).numbers(self.name, *self._arguments)

    def _pick(self, answer: Any) -> Any:
        return answer if self._at is None else answer[self._at]


class Gpm(Origin):
    """A GPM metric. `among` are all those that are asked for in the same call."""

    def __init__(
        self,
        number: int,
        gpu_instance: int = NO_INSTANCE,
        *,
        among: tuple[int, ...] = _GPM_METRICS,
        times: int = 1,
        per: int = 1,
    ) -> None:
        super().__init__("GpmMetricsGet", ("GPM", gpu_instance, among), times, per)
        self._among, self._at, self._gpu_instance = among, among.index(number), gpu_instance

    def _fetch(self, device: Device) -> Any:
        return device.gpm(self._among, self._gpu_instance)

    def _pick(self, answer: Any) -> Any:
        return answer[self._at]


class Function(Origin):
    """Anything else. It raises `NvmlError` as a call would."""

    def __init__(self, name: str, function: Callable[[Device], Any]) -> None:
        super().__init__(name, function)
        self._function = function

    def _fetch(self, device: Device) -> Any:
        return self._function(device)
