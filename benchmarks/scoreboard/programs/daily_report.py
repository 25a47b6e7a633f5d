"""A plain loop of pandas and scikit-learn. A row-wise `apply` takes most of the time."""

import pandas as pd
from meter import Meter
from sklearn.linear_model import Ridge


def add_revenue(orders):
    orders["revenue"] = orders.apply(lambda row: row["price"] * row["quantity"], axis=1)


def fit_trend(orders):
    customers = orders.groupby("customer")[["price", "quantity", "revenue"]].mean()
    return Ridge().fit(customers[["price", "quantity"]], customers["revenue"])


def main():
    meter = Meter()
    while True:
        orders = pd.read_csv("orders.csv")
        add_revenue(orders)
        fit_trend(orders)
        if not meter.count():
            break


if __name__ == "__main__":
    main()
