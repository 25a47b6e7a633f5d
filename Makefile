PYTHON ?= python3
VENV ?= .venv
PEER_VENV ?= .venv-peer
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The tests start hundreds of interpreters, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo stack bench-fleet test test-all lint format generate bench soak

demo: $(VENV)/.demo
	$(BIN)/gpuvitals demo $(ARGS)

stack: $(VENV)/.demo
	$(BIN)/python -m deploy.stack $(ARGS)

# Most tests wait on other processes, so more of them run at once than there are cores.
test: $(VENV)/.dev
	$(BIN)/python -m rig.tools
	$(BIN)/python -m tests.deploy.programs
	$(BIN)/pytest -n 6 --dist loadgroup -m "not alone and not heavy"
	$(BIN)/pytest -m "alone and not heavy"

test-all: test $(VENV)/.heavy
	$(BIN)/pytest -m heavy

bench-fleet: $(VENV)/.dev
	$(BIN)/python -m benchmarks.fleet $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

generate: $(VENV)/.dev
	$(BIN)/python -m rig.generated

bench: $(VENV)/.dev $(PEER_VENV)/.installed
	PEER_VENV=$(PEER_VENV) $(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

# The peer needs an older nvidia-ml-py than we do.
$(PEER_VENV)/.installed:
	$(PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/pip install --quiet --disable-pip-version-check nvitop-exporter==1.7.2
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev $(VENV)/.heavy: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	@touch $@
