"""Puts the exporter together: folders, sources, the sampler and the web server."""

import importlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import structlog

from gpuvitals import __version__
from gpuvitals.settings import Settings, SetupError
from gpuvitals.sources.commands import Commands
from gpuvitals.sources.diagnosis import find_diagnosis
from gpuvitals.sources.gpus.control import ControlServer
from gpuvitals.sources.sampler import Sampler
from gpuvitals.sources.source import Source
from gpuvitals.web import sockets

log = structlog.get_logger()

# In order: each source sees what the earlier ones wrote. Those that are off are never imported.
_SOURCES = (
    (None, "sources.exporter:ExporterSource"),
    (None, "sources.gpus:GpuSource"),
    ("xid", "sources.xid:XidSource"),
    ("processes", "sources.processes:ProcessSource"),
    ("workloads", "sources.workloads:WorkloadSource"),
    ("host", "sources.host:HostSource"),
    ("infiniband", "sources.infiniband:InfinibandSource"),
    (None, "sources.inventory:InventorySource"),
    ("pipelines", "sources.pipelines:PipelineSource"),
    ("diagnosis", "sources.diagnosis:BackgroundDiagnosisSource"),
)


@contextmanager
def open_sources(settings: Settings) -> Iterator[list[Source]]:
    _make_folder("state", settings.state_dir, 0o700)
    if "pipelines" in settings.collectors:
        # Open to all, and sticky: anyone may add a segment, and nobody may remove another's.
        _make_folder("segment", settings.pipeline_dir, 0o1777)
    with ExitStack() as stack:
        sources = []
        for collector, path in _SOURCES:
            if collector is None or collector in settings.collectors:
                module, _, name = f"gpuvitals.{path}".partition(":")
                source_class = getattr(importlib.import_module(module), name)
                sources.append(stack.enter_context(closing(source_class(settings))))
        if "journal" in settings.collectors and (diagnosis := find_diagnosis(sources)):
            from gpuvitals.sources.journal import JournalSource

            sources.append(stack.enter_context(closing(JournalSource(settings, diagnosis))))
        yield sources


def serve(settings: Settings, on_listening: Callable[[Sequence[str]], None] | None = None) -> None:
    """Run the exporter until SIGTERM or SIGINT. `on_listening` is given its URLs."""
    # A scrape that arrives during a refresh waits this long for the GIL, not the usual 5 ms.
    sys.setswitchinterval(0.0005)
    threading.excepthook = _exit_with_thread
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    web_config = None
    if settings.web_config_file:
        from gpuvitals.web.access.reload import LiveConfig

        web_config = LiveConfig(settings.web_config_file)

    condition = None
    if settings.node_condition:
        from gpuvitals.node_condition.source import NodeConditionSource

        condition = NodeConditionSource(settings)

    with (
        sockets.listening(settings.listen_addresses) as listeners,
        open_sources(settings) as sources,
    ):
        sampler = Sampler([*sources, condition] if condition else sources, settings.interval)
        control = ControlServer(settings.state_dir, Commands(sampler, sources).obey)
        sampler.start()
        try:
            if condition:
                condition.start(sampler, sources)
            # Imported last, so that the worker initialises the driver meanwhile.
            from gpuvitals.web import app, server

            def announce() -> None:
                secure = bool(web_config and web_config.current().tls)
                urls = [sockets.url(listener, secure=secure) for listener in listeners]
                for url in urls:
                    log.info("listening", url=url, version=__version__)
                if on_listening:
                    on_listening(urls)

            application = app.create(settings, sampler, sources)
            server.run(application, listeners, web_config, announce, already_stopped=stop.is_set)
        finally:
            if condition:
                condition.close()
            control.close()
            sampler.stop()
    log.info("stopped")


def _exit_with_thread(failure: threading.ExceptHookArgs) -> None:
    """Without one of its threads the exporter would look alive, and its supervisor would not act.

    An orderly stop may wait for that thread, and all that we store is made to survive a kill.
    """
    try:
        name = failure.thread and failure.thread.name
        log.error("a thread has died, so we exit", thread=name, exc_info=failure.exc_value)
    finally:
        os._exit(1)


def _make_folder(purpose: str, folder: Path, mode: int) -> None:
    try:
        if not folder.is_dir():
            folder.mkdir(mode, parents=True)
            folder.chmod(mode)  # whatever the umask took away
    except OSError as error:
        if not os.path.isdir(folder):
            cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
            raise SetupError(f"cannot make the {purpose} folder {folder}: {cause}") from error
