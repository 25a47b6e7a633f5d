"""The shared-memory format between applications and the exporter.

`layout.py` specifies a segment's bytes, `files.py` its file and its lock, and `exporter_file.py`
the exporter's own file. `tests/segment/samples/` keeps a file of each format, which every later
release must read the same. docs/segments.md has what users need to know.

The client imports this package, so it needs the standard library only.
"""
