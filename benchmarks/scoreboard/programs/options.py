"""The arguments through which advice is followed."""

import argparse
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

EXECUTORS = {"threads": ThreadPoolExecutor, "processes": ProcessPoolExecutor}


def parse(**extra):
    """`extra` gives a program's own options, with their defaults."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--pool", choices=EXECUTORS, default="threads")
    for name, default in extra.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(default), default=default)
    return parser.parse_args()


def executor(args):
    return EXECUTORS[args.pool](args.workers)
