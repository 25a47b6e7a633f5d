"""The three C structures that we read by hand. A test checks each one against nvml.h.

pynvml takes several times as long over a batch of fields. For a list of processes it calls the
driver twice, and each such call takes the driver's lock for writing.
"""

import struct
from functools import cache

from gpuvitals.nvml.library import Answer, Code, FieldId, NvmlError

FIELD = struct.Struct("IIqqIIQ")
"""nvmlFieldValue_t: id, scope, timestamp, latency, value type, return code, value."""
PROCESS = struct.Struct("I4xQI4x")
"""nvmlProcessInfo_v2_t: PID, memory, GPU instance."""
PROCESS_SAMPLE = struct.Struct("I12xI12x")
"""nvmlProcessUtilizationSample_t: PID, SM utilisation."""

_DOUBLE, _SIGNED_LONG, _SIGNED_INT = 0, 4, 5
_UNSIGNED_MASKS = {1: 2**32 - 1, 2: 2**64 - 1, 3: 2**64 - 1, 6: 2**16 - 1}
_OTHER_TYPES = {
    _DOUBLE: struct.Struct("d"),
    _SIGNED_LONG: struct.Struct("q"),
    _SIGNED_INT: struct.Struct("i4x"),
}
# The thresholds on the margin's scale are the only fields of ours that go below zero.
_SIGNED_FIELDS = range(193, 197)


@cache
def field_request(field: FieldId) -> bytes:
    return FIELD.pack(*field, 0, 0, 0, 0, 0)


def field_answers(batch: bytearray) -> list[Answer]:
    answers: list[Answer] = []
    for number, _, timestamp, _, kind, code, bits in FIELD.iter_unpack(batch):
        # With ECC off, drivers have left ECC fields untouched, which looks like a good 0.
        if code or not (timestamp or kind or bits):
            answers.append(NvmlError(code or Code.NOT_SUPPORTED))
        elif kind == _DOUBLE and _is_real_double(value := _read_as(kind, bits)):
            answers.append(int(value) if value.is_integer() else value)
        elif number in _SIGNED_FIELDS:
            answers.append(_read_as(_SIGNED_INT, bits))
        elif kind == _DOUBLE:
            answers.append(bits)
        elif kind in _UNSIGNED_MASKS:
            answers.append(bits & _UNSIGNED_MASKS[kind])
        elif kind in _OTHER_TYPES:
            answers.append(_read_as(kind, bits))
        else:
            answers.append(NvmlError(Code.NOT_SUPPORTED))
    return answers


def _read_as(kind: int, bits: int) -> float:
    value: float = _OTHER_TYPES[kind].unpack(struct.pack("Q", bits))[0]
    return value


def _is_real_double(value: float) -> bool:
    """Drivers have left the type at 0, which means a double, for fields that hold an integer.

    Read as a double, any integer below 4e18 is vanishingly small, and a negative one is NaN.
    """
    return 2**-64 <= abs(value) <= 2**64
