"""Python runs this as it starts, because `gpuvitals run` puts this folder on PYTHONPATH.

Any Python that the program starts will find it, however old and whatever it has installed, so the
syntax is that of Python 2.7 and the folder holds nothing else.
"""

import os
import sys

_WARNED = "GPUVITALS_INSTRUMENT_WARNED"
_CLIENT = ("client", "file_locks", "folders", "histogram", "programs", "segment", "text")


def _run_hidden_sitecustomize():  # type: () -> None
    """Leave the import system as the program would have found it without us."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


class _OnlyTheClient:
    """Refuses the rest of our package, which needs libraries that the program may not have."""

    @staticmethod
    def find_spec(name, path=None, target=None):  # type: (str, object, object) -> None
        parts = name.split(".")
        if parts[0] == "gpuvitals" and parts[1:] and parts[1] not in _CLIENT:
            message = name + " is not part of the client: install gpuvitals to use it"
            raise ModuleNotFoundError(message, name=name)


def _provide_client():  # type: () -> None
    """Loads the client from where this file is, unless the program has one that is as new.

    Nothing is added to `sys.path`, so the packages installed beside ours stay out of reach.
    """
    from importlib import util

    theirs = util.find_spec("gpuvitals")
    folders = list(theirs.submodule_search_locations or ()) if theirs else []
    if any(os.path.isdir(os.path.join(folder, "client", "stacks")) for folder in folders):
        return
    package = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
    spec = util.spec_from_file_location("gpuvitals", os.path.join(package, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules["gpuvitals"] = module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not folders:
        sys.meta_path.insert(0, _OnlyTheClient)


def _forget_shadowed(loaded):  # type: (set[str]) -> None
    """The program's folder is not on `sys.path` yet, and it may have a `queue.py` of its own."""
    script = os.path.realpath(sys.argv[0]) if getattr(sys, "argv", None) else ""
    for folder in {os.curdir, os.path.dirname(script)}:
        try:
            files = set(os.listdir(folder))
        except OSError:
            continue
        for name in loaded:
            top = name.partition(".")[0]
            is_package = top in files and os.path.exists(os.path.join(folder, top, "__init__.py"))
            if top != "gpuvitals" and (is_package or top + ".py" in files):
                sys.modules.pop(name, None)


def _instrument():  # type: () -> None
    if "GPUVITALS_INSTRUMENT" not in os.environ:
        return
    if sys.version_info < (3, 11):  # noqa: UP036
        _warn("it is older than 3.11")
        return
    before = set(sys.modules)
    try:
        _provide_client()
        from gpuvitals.client.integrations import follow_parent

        follow_parent()
    except Exception as error:
        _warn(repr(error))
    _forget_shadowed(set(sys.modules) - before)


def _warn(cause):  # type: (str) -> None
    if os.environ.get(_WARNED) != sys.executable and sys.stderr:
        os.environ[_WARNED] = sys.executable  # Its workers need not say it again.
        sys.stderr.write("gpuvitals: " + sys.executable + " runs without metrics: " + cause + "\n")


try:
    _run_hidden_sitecustomize()
finally:
    _instrument()
