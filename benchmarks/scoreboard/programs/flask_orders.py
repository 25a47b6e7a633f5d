"""Flask, with a view that waits for a database. gunicorn is given too few sync workers."""

import time

from flask import Flask

app = Flask(__name__)


def query_orders(customer):
    # The sleep stands in for a database on another host.
    time.sleep(0.04)
    return [{"customer": customer, "order": number, "total": number * 3.5} for number in range(40)]


@app.get("/customers/<int:customer>/orders")
def orders(customer):
    found = query_orders(customer)
    return {"orders": found, "total": sum(order["total"] for order in found)}


print("READY", flush=True)
