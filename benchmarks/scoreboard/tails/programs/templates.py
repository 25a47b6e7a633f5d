"""Two causes, in the same items and stage. The CPU time is most of the excess.

For one page in 40 the template is not cached. It takes 30 ms to read, and over 100 ms to compile.
"""

import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("pages")
query, render = pipe.stage("query"), pipe.stage("render")


def read_template():
    time.sleep(0.03)
    return "<li>{{ product.name }}</li>" * 90_000


def compile_template(source):
    depth = deepest = 0
    for character in source:
        if character == "{":
            depth += 1
            deepest = max(deepest, depth)
        elif character == "}":
            depth -= 1
    return deepest


for number in planted.arrivals(45):
    missing = planted.one_in(40)
    item = pipe.begin()
    with query.time():
        time.sleep(0.004)
    with render.time():
        if missing:
            compile_template(read_template())
        "".join(map(str, range(number, number + 2000)))
    item.end()
    planted.note(missing)
