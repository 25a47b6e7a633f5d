"""Incidents, in words."""

from gpuvitals.diagnosis.report import Incident
from gpuvitals.diagnosis.words import duration

_UNWATCHED_SECONDS = 120


def how_long(incident: Incident) -> str:
    if incident.ended is None:
        lasted = "has not ended"
    elif incident.ended - incident.last_seen > _UNWATCHED_SECONDS:
        lasted = f"lasted at least {duration(max(1, incident.last_seen - incident.started))}"
    else:
        lasted = f"lasted {duration(max(1, round(incident.ended - incident.started)))}"
    return f"{lasted}, in {incident.times} spells" if incident.times > 1 else lasted
