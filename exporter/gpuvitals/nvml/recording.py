"""Passes NVML's raw answers on to the exporter, for `gpuvitals verify --save`."""

from collections.abc import Callable
from typing import Any, cast

from gpuvitals.nvml.library import Device, Library, NvmlError
from gpuvitals.nvml.messages import Answered


def recorded_device(library: Library, post: Callable[[Answered], None], index: int) -> Device:
    """`library.device(index)`, which posts each of its answers and those of its MIG devices."""
    return cast(Device, _Recorder(library, post, index).device(index))


class _Recorder:
    def __init__(
        self, subject: object, post: Callable[[Answered], None], gpu: int, slot: int | None = None
    ) -> None:
        self._subject, self._post, self._gpu, self._slot = subject, post, gpu, slot

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                answer = getattr(self._subject, method)(*arguments)
            except NvmlError as error:
                self._post(Answered(self._gpu, self._slot, method, arguments, error))
                raise
            if method in ("device", "mig_device"):
                slot = arguments[0] if method == "mig_device" else None
                return _Recorder(answer, self._post, self._gpu, slot)
            self._post(Answered(self._gpu, self._slot, method, arguments, answer))
            return answer

        return call
