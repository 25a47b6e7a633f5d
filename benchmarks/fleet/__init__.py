"""Times the rules and two dashboards on an hour of a large fleet: see docs/fleet.md."""
