"""Pipelines of any length, in the shapes that cost the diagnosis the most."""

from collections.abc import Callable, Iterable

from gpuvitals.catalog import pipelines
from rig.scenes import PIPE, Scene


def chain(length: int, order: Callable[[range], Iterable[int]] = iter) -> Scene:
    """The stage in the middle is saturated."""
    scene = Scene()
    for number in order(range(length)):
        scene.stage(f"s{number}", 1 if number == length // 2 else 0.3)
        if number:
            scene.queue(f"s{number - 1}", f"s{number}", 1)
    return scene.play(8)


def half_unchained(length: int) -> Scene:
    """Each stage of the chain might take turns with all of those that read no queue."""
    scene = chain(length // 2)
    for number in range(length // 2):
        scene.stage(f"free{number}", 1.2 / length)
    return scene.play(8)


def stuck(length: int) -> Scene:
    scene = chain(length)
    for number in range(length):
        scene.set(pipelines.STAGE_OLDEST_IN_FLIGHT, (*PIPE, f"s{number}"), 1000)
    return scene.play(1)


SHAPES: dict[str, Callable[[int], Scene]] = {
    "A chain": chain,
    "… declared from its end": lambda length: chain(length, reversed),
    "… with half of its stages off the chain": half_unchained,
    "… with every stage stuck": stuck,
}
