"""The dashboards. A long one keeps the rows below its first screen in NAME_rows.py."""
