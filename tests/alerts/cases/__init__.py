"""What happens on a site, and which alerts must follow. A case that expects none must be silent."""

import importlib
import pkgutil

from tests.alerts.site import Site

SITES = {}
NEAR_MISSES = set()
"""The alerts that some case brings to just short of their threshold."""


def case(minutes=25, short_of=""):
    def add(play):
        assert play.__name__ not in SITES
        SITES[play.__name__] = site = Site(play.__name__, minutes, short_of=set(short_of.split()))
        play(site)
        NEAR_MISSES.update(site.short_of)

    return add


for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
