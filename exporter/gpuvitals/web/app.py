"""The routes. All of them only read."""

from collections.abc import Sequence

from aiohttp import web

from gpuvitals.settings import Settings
from gpuvitals.sources.diagnosis import find_diagnosis
from gpuvitals.sources.journal import JournalSource
from gpuvitals.sources.sampler import Sampler
from gpuvitals.sources.source import Source
from gpuvitals.web import gpus, incidents, metrics, probes, runbooks, status


def create(settings: Settings, sampler: Sampler, sources: Sequence[Source]) -> web.Application:
    journal = next((each.store for each in sources if isinstance(each, JournalSource)), None)
    application = web.Application()
    application.add_routes(metrics.routes(settings, sampler))
    application.add_routes(probes.routes(sampler))
    application.add_routes(gpus.routes(sampler))
    application.add_routes(incidents.routes(journal))
    application.add_routes(runbooks.routes())
    application.add_routes(status.routes(sampler, find_diagnosis(sources), settings))
    return application
