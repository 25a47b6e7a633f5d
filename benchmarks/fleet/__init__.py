"""Times the rules and two dashboards on an hour of a large fleet: see docs/fleet.md.

1. nodes.py scrapes the demo 21 times, healthy and with ten faults, and stretches each recording to
   an hour of samples that are 15 s apart.
2. rules.py has a Prometheus evaluate every rule over that hour, which gives the records and alerts.
3. load.py copies those series to every node by remote write. One node in 20 is faulty, and has a
   hung job of four ranks. Each node has its own GPUs, and every four share their jobs and
   pipelines, which makes 500 pipelines on 1,000 nodes. Half of the jobs are pods.
4. timing.py runs each rule and query three times, with the store's result cache off, and takes the
   median. A group's time is the sum of its rules' times.

The values repeat, so they compress far better than real ones, and the size on disk says little.
"""
