"""FastAPI with no gpuvitals code. One request in 30 waits 180 ms for a new access token."""

import time

import planted
from fastapi import FastAPI

app = FastAPI()


def renew_token():
    # The sleeps stand in for services on other hosts.
    time.sleep(0.18)


def load_order(order):
    time.sleep(0.008)
    return {"order": order, "total": 42.5}


@app.get("/orders/{order}")
def show_order(order: int):
    if expired := planted.one_in(30):
        renew_token()
    found = load_order(order)
    planted.note(expired)
    return found


print("READY", flush=True)
