"""Every case, with its model-labelled truth. A program's docstring says what is planted in it.

A truth may allow more than one answer, such as `checkpoint` or `(untimed)` for an upload that
follows a save.
"""

from benchmarks.scoreboard.model import Case, Truth, WorkerSetting

CPU = ("cpu",)
IO = ("io",)
CONTENTION = ("contention",)

TASK = ("task",)
HANDLER = ("handler",)
LOADER = ("dataloader", "fetch")
STEP = ("step",)
UNTIMED = ("(untimed)",)
CLEAR = Truth()

POOL = " --workers {workers} --pool {pool}"
WORKERS = " --workers {workers}"
UVICORN = "-m uvicorn --host 127.0.0.1 --port {port} --no-access-log --workers {workers} "
GUNICORN = "-m gunicorn --bind 127.0.0.1:{port} --no-control-socket --workers {workers} "
LIGHTNING = "lightning_training.py --workers {workers} --validation-workers {validation} --slow "


def _pool(stages: tuple[str, ...] = TASK) -> tuple[WorkerSetting, ...]:
    return WorkerSetting(stages), WorkerSetting(stages, processes=True, also={"pool": "processes"})


def _processes(stages: tuple[str, ...]) -> tuple[WorkerSetting, ...]:
    return (WorkerSetting(stages, processes=True),)


TWO_LOADERS = (
    WorkerSetting(LOADER, processes=True, purpose="training"),
    WorkerSetting(LOADER, "validation", processes=True, purpose="validation"),
)

CASES = [
    Case(
        "skimage-pool",
        "skimage_previews.py" + POOL,
        Truth(TASK, CPU, ("shrink",), "skimage"),
        {"workers": 1, "pool": "threads"},
        _pool(),
    ),
    Case(
        "albumentations-pool",
        "augment_images.py" + POOL,
        Truth(TASK, CPU, ("augment",), "albumentations"),
        {"workers": 1, "pool": "threads"},
        _pool(),
    ),
    Case(
        "libvips-pool",
        "vips_thumbnails.py" + POOL,
        Truth(TASK, CPU, ("make_thumbnail",), "pyvips"),
        {"workers": 1, "pool": "threads"},
        _pool(),
    ),
    Case(
        "download-threads",
        "mirror_images.py" + POOL,
        Truth(TASK, IO, ("download",)),
        {"workers": 32, "pool": "threads"},
        _pool(),
    ),
    Case("jax-loop", "jax_training.py", Truth(UNTIMED, CPU, ("train_on",))),
    # A queue on a lock is contention as fairly as it is what the lock's holder does.
    Case(
        "fastapi-device",
        UVICORN + "device_service:app",
        Truth(HANDLER, IO + CONTENTION, ("run_model",)),
        {"workers": 1},
        _processes(HANDLER),
        load="--path /classify --body small.jpg",
    ),
    Case(
        "fastapi-resnet",
        UVICORN + "resnet_service:app",
        Truth((*HANDLER, "forward"), CPU + CONTENTION, ("run_model",)),
        {"workers": 1},
        _processes((*HANDLER, "forward")),
        load="--path /classify --body small.jpg",
    ),
    Case(
        "webdataset",
        "shard_training.py" + WORKERS,
        Truth(UNTIMED + LOADER, IO, ("read_annotation",)),
        {"workers": 0},
        _processes(UNTIMED + LOADER),
    ),
    Case(
        "stateful-loader",
        "resumable_training.py" + WORKERS,
        Truth(LOADER, IO, ("open_remote",)),
        {"workers": 1},
        _processes(LOADER),
    ),
    Case(
        "lightning-validation",
        LIGHTNING + "validation",
        Truth(LOADER, IO, ("read_archived",)),
        {"workers": 1, "validation": 0},
        TWO_LOADERS,
    ),
    Case(
        "lightning-checkpoint",
        LIGHTNING + "checkpoint",
        Truth(("checkpoint", *UNTIMED), IO, ("upload",)),
        {"workers": 1, "validation": 1},
        TWO_LOADERS,
    ),
    Case(
        "two-jobs",
        "train.py" + WORKERS,
        Truth(LOADER, IO, ("read_sample",)),
        {"workers": 1},
        _processes(LOADER),
        neighbour=(
            "train.py --sample-seconds 0.001 --step-seconds 0.09",
            Truth(STEP, IO, ("train_on",)),
        ),
    ),
    Case(
        "trainer-images",
        "trainer_images.py" + WORKERS,
        Truth(LOADER, CPU, ("denoise",)),
        {"workers": 0},
        _processes(LOADER),
    ),
    Case(
        "trainer-text",
        "trainer_text.py" + WORKERS,
        Truth(STEP, CPU, ("fine_tune",)),
        {"workers": 0},
        _processes(LOADER),
    ),
    Case(
        "flask-gunicorn",
        GUNICORN + "flask_orders:app",
        Truth(HANDLER, IO, ("query_orders",)),
        {"workers": 2},
        _processes(HANDLER),
        load="--path /customers/*/orders --clients 24",
    ),
    Case(
        "django-login",
        GUNICORN + "--worker-class gthread --threads {threads} django_login:application",
        Truth(HANDLER, CPU, ("password_matches",)),
        {"workers": 1, "threads": 1},
        (WorkerSetting(HANDLER, "threads"), *_processes(HANDLER)),
        load="--path /login/* --clients 8",
    ),
    # Requests wait for the loop, which is contention as fairly as it is the blocking call's I/O.
    Case(
        "aiohttp-quotes",
        GUNICORN + "--worker-class aiohttp.GunicornWebWorker aiohttp_quotes:app",
        Truth(HANDLER, IO + CONTENTION, ("look_up_rate",)),
        {"workers": 1},
        _processes(HANDLER),
        load="--path /quotes/*",
        needs_origin=True,
    ),
    Case(
        "multiprocessing-pool",
        "archive_logs.py" + WORKERS,
        Truth(TASK, CPU, ("pack",), "lzma"),
        {"workers": 1},
        _processes(TASK),
    ),
    Case(
        "process-executor",
        "find_duplicates.py" + WORKERS,
        Truth(UNTIMED, CPU, ("nearest_distance",)),
        {"workers": 2},
        _processes(TASK),
    ),
    Case(
        "python-threads",
        "match_names.py" + POOL,
        Truth(TASK, CONTENTION, ("edit_distance",)),
        {"workers": 4, "pool": "threads"},
        _pool(),
    ),
    Case("pandas-report", "daily_report.py", Truth(UNTIMED, CPU, ("add_revenue", "<lambda>"))),
    Case(
        "requests-crawl",
        "crawl_pages.py" + POOL,
        Truth(UNTIMED, IO, ("get_page",), "requests"),
        {"workers": 1, "pool": "threads"},
        _pool(UNTIMED),
        needs_origin=True,
    ),
    # The disk decides whether a save computes or waits.
    Case(
        "torch-loop",
        "frequent_saves.py" + WORKERS,
        Truth(("checkpoint",), CPU + IO, ("save_progress",), "save"),
        {"workers": 0},
        _processes(LOADER),
    ),
    Case("batch-inference", "embed_photos.py", Truth(("forward",), CPU, ("embed",))),
    Case("instrumented-ingest", "ingest_events.py", Truth(UNTIMED, CPU, ("redact",), "deepcopy")),
    Case(
        "fastapi-avatars",
        UVICORN + "quiet_service:app",
        CLEAR,
        {"workers": 1},
        _processes(HANDLER),
        load="--path /users/*/avatar --body small.jpg --clients 2 --pause 0.15",
    ),
    Case(
        "instrumented-camera",
        "camera_feed.py" + WORKERS,
        CLEAR,
        {"workers": 2},
        (WorkerSetting(("detect",)),),
    ),
    Case(
        "upload-watcher",
        "watch_uploads.py" + POOL,
        CLEAR,
        {"workers": 2, "pool": "threads"},
        _pool(),
    ),
]
