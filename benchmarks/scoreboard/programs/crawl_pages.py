"""Downloads pages with requests, one after another. Nearly all the time is the server's."""

import hashlib
import os

import options
import requests
from meter import Meter


def get_page(number):
    with requests.Session() as session:
        session.trust_env = False
        response = session.get(f"{os.environ['ORIGIN']}/pages/{number}", timeout=10)
    response.raise_for_status()
    return response.content


def index_pages(pages):
    meter = Meter()
    digests = set()
    for page in pages:
        digests.add(hashlib.sha256(page).digest())
        if not meter.count():
            break


def main():
    args = options.parse()
    numbers = range(10_000)
    if args.workers == 1:
        index_pages(map(get_page, numbers))
    else:
        with options.executor(args) as pool:
            index_pages(pool.map(get_page, numbers))
            pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
