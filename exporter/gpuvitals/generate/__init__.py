"""Writes the rules, the dashboards and the deployment files, as a user has tuned them."""
