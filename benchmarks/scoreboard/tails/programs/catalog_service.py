"""Flask with no gpuvitals code, and a million lists in memory.

A housekeeping thread calls `gc.collect()` every second, which stops the requests in flight.
"""

import gc
import time

import planted
from flask import Flask

app = Flask(__name__)
products = [[number, f"product {number}"] for number in range(1_000_000)]
last_collected = 0.0


def keep_house():
    global last_collected
    for _ in planted.arrivals(1):
        last_collected = time.monotonic()
        gc.collect()


def read_stock():
    time.sleep(0.015)
    return 3


@app.get("/products/<int:number>")
def show_product(number):
    began = time.monotonic()
    stock = read_stock()
    planted.note(began < last_collected)
    return {"name": products[number][1], "stock": stock}


planted.in_background(keep_house)
print("READY", flush=True)
