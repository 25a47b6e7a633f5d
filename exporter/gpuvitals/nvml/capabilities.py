"""What a topic may ask about a GPU while it declares its readings."""

from typing import Any

from gpuvitals.nvml.gpu_values import ALL_ONES, GpuValues
from gpuvitals.nvml.library import GPU_DOWN, UNSUPPORTED, Device, NvmlError
from gpuvitals.nvml.origins import Memo, Origin


class Capabilities:
    """Remembers the answers that the readings were built on, to tell when they no longer hold."""

    def __init__(self, device: Device, name: str, driver_version: str) -> None:
        self.device, self.name = device, name
        self.driver = tuple(int(part) for part in driver_version.split(".") if part.isdecimal())
        self.gpu_values = GpuValues()
        self._memo: Memo = {}
        self._watched: dict[Origin, Any] = {}

    def ask(self, *origins: Origin, watch: bool = False) -> Any:
        """The first answer that any origin gives, or None. `watch` if it may change later."""
        for origin in origins:
            answer = self._read(origin, self._memo)
            failed = isinstance(answer, NvmlError)
            if (answer.code not in UNSUPPORTED) if failed else watch:
                self._watched[origin] = None if failed else answer
            if not failed and answer not in ALL_ONES:
                return answer
        return None

    def outdated(self) -> bool:
        memo: Memo = {}
        for origin, known in self._watched.items():
            answer = self._read(origin, memo)
            if not isinstance(answer, NvmlError) and answer != known:
                return True
        return False

    def _read(self, origin: Origin, memo: Memo) -> Any:
        answer = origin.read(self.device, memo)
        if isinstance(answer, NvmlError) and answer.code in GPU_DOWN:
            raise answer
        return answer
