"""A FastAPI service that finds the nearest 10 of 50,000 embeddings with 384 dimensions."""

import numpy
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.programs.metering import Meter

EMBEDDINGS = numpy.random.default_rng(0).standard_normal((50_000, 384), numpy.float32)
app = FastAPI()
meter = Meter()


class Query(BaseModel):
    vector: list[float]
    count: int = 10


class Match(BaseModel):
    id: int
    score: float


@meter.around
def nearest(query: Query) -> list[Match]:
    scores = EMBEDDINGS @ numpy.array(query.vector, numpy.float32)
    best = numpy.argpartition(-scores, query.count)[: query.count]
    return [Match(id=row, score=scores[row]) for row in best[numpy.argsort(-scores[best])]]


@app.post("/collections/{name}/search")
def search(name: str, query: Query) -> list[Match]:
    return nearest(query)


@app.get("/work")
async def work() -> float:
    """The CPU time of the searches since the last call."""
    return meter.take()
