"""Every case, with its model-labelled truth. A program's docstring says what is planted in it.

The name of a case with two causes gives the larger one first.

The programs were written without sight of the diagnosis's rules, but the rules were then corrected
beside them.
"""

from benchmarks.scoreboard.tails.model import TailCase, TailTruth

NO_TAIL = TailTruth()
HANDLER = ("handler",)
INFER = ("infer",)
# Both grow with the pixels, and the machine decides which grows more.
PILLOW = ("decode", "resize")

UVICORN = "-m uvicorn --host 127.0.0.1 --port {port} --no-access-log "
GUNICORN = "-m gunicorn --bind 127.0.0.1:{port} --no-control-socket "
THREADED = GUNICORN + "--worker-class gthread --threads 8 "

CASES = [
    TailCase("queue-threads", "album_uploads.py", TailTruth("queue", ("resize",), queue="decoded")),
    TailCase("queue-processes", "mail_merge.py", TailTruth("queue", ("send",), queue="outbox")),
    TailCase("queue-asyncio", "webhooks.py", TailTruth("queue", ("deliver",), queue="pending")),
    TailCase(
        "input-pillow-service",
        THREADED + "photo_service:app",
        TailTruth("input", PILLOW),
        run="",
        load="--path /thumbnails --photos --pause 0.05",
    ),
    TailCase(
        "input-pillow-pool", "photo_inbox.py", TailTruth("input", PILLOW), run="--p99 task=100ms"
    ),
    TailCase("input-process-pool", "count_words.py", TailTruth("input", ("count",))),
    TailCase("input-10-seconds", "transcribe_calls.py", TailTruth("input", ("transcribe",))),
    TailCase("compute-threads", "search.py", TailTruth("compute", ("query",), "rebuild_index")),
    TailCase("compute-100-microseconds", "ticks.py", TailTruth("compute", ("store",), "compact")),
    TailCase(
        "compute-blocked-loop",
        "leaderboard.py",
        TailTruth("compute", ("lookup",), "rank_players", needs_code=True),
    ),
    TailCase("wait-lock", "feature_flags.py", TailTruth("wait", ("evaluate",), "read_flags")),
    TailCase("wait-asyncio", "profiles.py", TailTruth("wait", ("fetch",), "read_from_archive")),
    TailCase(
        "wait-fastapi",
        UVICORN + "checkout_service:app",
        TailTruth("wait", HANDLER, "renew_token"),
        run="",
        load="--path /orders/* --clients 2 --pause 0.04",
    ),
    TailCase(
        "wait-blocked-loop",
        GUNICORN + "--worker-class aiohttp.GunicornWebWorker audit_service:app",
        TailTruth("wait", HANDLER, "flush_audit_log", needs_code=True),
        run="--p99 handler=60ms",
        load="--path /accounts/* --clients 6 --pause 0.05",
    ),
    TailCase(
        "wait-10-a-minute",
        "invoices.py",
        TailTruth("wait", ("upload",), "reconnect"),
        long=True,
    ),
    TailCase("gc-automatic", "sessions.py", TailTruth("gc", ("parse",))),
    TailCase(
        "gc-other-thread",
        THREADED + "catalog_service:app",
        TailTruth("gc", HANDLER),
        run="",
        load="--path /products/* --clients 4 --pause 0.03",
    ),
    TailCase("contention-gil", "price_lookups.py", TailTruth("contention", ("lookup",))),
    TailCase("contention-core", "sign_receipts.py", TailTruth("contention", ("sign",))),
    TailCase("gpu-throttled", "hot_gpu.py", TailTruth("gpu", INFER), gpu=True),
    TailCase("gpu-neighbour", "shared_gpu.py", TailTruth("gpu", INFER), gpu=True),
    TailCase("allocator-retries", "fragmented_pool.py", TailTruth("allocator", INFER), gpu=True),
    TailCase("allocator-growth", "growing_pool.py", TailTruth("allocator", INFER), gpu=True),
    # With two causes, the truth is the one that has most of the excess.
    TailCase("wait-and-compute", "geocode.py", TailTruth("wait", ("locate",), "ask_provider")),
    TailCase(
        "compute-and-wait", "templates.py", TailTruth("compute", ("render",), "compile_template")
    ),
    TailCase("queue-and-wait", "log_shipper.py", TailTruth("queue", ("write",), queue="records")),
    TailCase("input-and-gc", "pack_attachments.py", TailTruth("input", ("pack",))),
    # Each of these shows the signs of a cause that is not the true one.
    TailCase("decoy-sizes", "store_blobs.py", TailTruth("wait", ("store",), "back_off")),
    TailCase(
        "decoy-throttled", "capped_gpu.py", TailTruth("compute", INFER, "recalibrate"), gpu=True
    ),
    TailCase(
        "decoy-retries", "busy_pool.py", TailTruth("wait", INFER, "fetch_embedding"), gpu=True
    ),
    TailCase(
        "saturated",
        "backfill.py",
        TailTruth("queue", ("enrich",), queue="rows", bottleneck="enrich"),
    ),
    TailCase("no-tail-threads", "sensor_readings.py", NO_TAIL),
    TailCase("no-tail-asyncio", "chat_relay.py", NO_TAIL),
    # The bottleneck scoreboard's service, here with threads to spare. Each request takes 40 ms.
    TailCase(
        "no-tail-flask",
        THREADED + "flask_orders:app",
        NO_TAIL,
        run="",
        load="--path /customers/*/orders --clients 2 --pause 0.06",
    ),
]
