"""GPU memory allocators, and CUDA settings"""

from gpuvitals.catalog.labels import PoolLabels, ProgramLabels
from gpuvitals.catalog.metric import FLAG, FRACTION, Group

_pool = Group("pipelines", PoolLabels._fields)
ALLOCATED = _pool.gauge("allocator_allocated_bytes", "Memory that tensors hold.")
RESERVED = _pool.gauge(
    "allocator_reserved_bytes", "Memory that the allocator holds from the driver."
)
ACTIVE = _pool.gauge(
    "allocator_active_bytes", "Allocated memory, and freed memory that a stream still uses."
)
INACTIVE_SPLIT = _pool.gauge(
    "allocator_inactive_split_bytes", "Free memory caught in partly used segments."
)
FREE = _pool.gauge(
    "allocator_free_bytes",
    "Free memory in the driver and in the cache, for the most fragmented process.",
)
LARGEST_BLOCK = _pool.gauge(
    "allocator_largest_block_bytes",
    "The largest allocation that would succeed, for the most fragmented process.",
)
FRAGMENTATION = _pool.gauge(
    "allocator_fragmentation_ratio",
    "Share of the free memory that cannot be allocated in one piece, for the most fragmented process.",
    valid=FRACTION,
)
RETRIES = _pool.counter(
    "allocator_retries_total", "Times that the cache was flushed to satisfy a request."
)
OOMS = _pool.counter("allocator_ooms_total", "Out-of-memory errors.")

_program = Group("pipelines", ProgramLabels._fields)
DEBUG_SETTING = _program.gauge(
    "cuda_debug_setting", "1 for each debug setting that slows the program.", "setting", valid=FLAG
)
CORE_DUMPS = _program.gauge(
    "cuda_core_dumps_enabled",
    "1 if the program writes a GPU core dump on an exception.",
    valid=FLAG,
)
