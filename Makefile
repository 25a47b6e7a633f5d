PYTHON ?= python3
VENV ?= .venv
PEER_VENV ?= .venv-peer
TORCH_VENV ?= .venv-torch
SCOREBOARD_VENV ?= .venv-scoreboard
BIN := $(VENV)/bin
# Most installed modules are never imported, and Python compiles the others when they are.
INSTALL := $(BIN)/pip install --no-compile --quiet --disable-pip-version-check --constraint constraints.txt

# The tests start hundreds of interpreters, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo stack bench-fleet tools test test-all lint format generate bench soak scoreboard scoreboard-tails scoreboard-ranks

demo: $(VENV)/.demo
	$(BIN)/gpuvitals demo $(ARGS)

stack: $(VENV)/.demo
	$(BIN)/python -m deploy.stack $(ARGS)

# This needs only pip and the standard library, so it can run beside the installation.
tools: | $(BIN)/pip
	$(BIN)/python -m rig.tools
	$(BIN)/python -m tests.deploy.programs

# Most tests wait on other processes, so more of them run at once than there are cores.
test: $(VENV)/.dev tools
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

bench: $(VENV)/.dev $(PEER_VENV)/.installed $(TORCH_VENV)/.installed
	PEER_VENV=$(PEER_VENV) TORCH_VENV=$(TORCH_VENV) $(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

scoreboard: $(VENV)/.demo $(SCOREBOARD_VENV)/.installed
	$(BIN)/python -m benchmarks.scoreboard --python $(SCOREBOARD_VENV)/bin/python $(ARGS)

scoreboard-tails scoreboard-ranks: scoreboard-%: $(VENV)/.demo $(SCOREBOARD_VENV)/.installed
	$(BIN)/python -m benchmarks.scoreboard.$* --python $(SCOREBOARD_VENV)/bin/python $(ARGS)

$(SCOREBOARD_VENV)/bin/pip:
	$(PYTHON) -m venv $(SCOREBOARD_VENV)

# Only the extra's packages go in, since `gpuvitals run` must watch a Python that lacks gpuvitals.
$(SCOREBOARD_VENV)/.installed: pyproject.toml constraints.txt | $(SCOREBOARD_VENV)/bin/pip
	$(SCOREBOARD_VENV)/bin/python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]["scoreboard"], sep="\n")' \
		< pyproject.toml > $(SCOREBOARD_VENV)/requirements.txt
	$(SCOREBOARD_VENV)/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--requirement $(SCOREBOARD_VENV)/requirements.txt
	@touch $@

# The peer needs an older nvidia-ml-py than we do.
$(PEER_VENV)/.installed:
	$(PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/pip install --quiet --disable-pip-version-check nvitop-exporter==1.7.2
	@touch $@

# The training loop that `make bench` watches needs no torchvision, and runs on the CPU.
$(TORCH_VENV)/.installed:
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_VENV)/bin/pip install --no-compile --quiet --disable-pip-version-check torch==2.13.0 numpy==2.4.6
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev $(VENV)/.heavy: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	@touch $@
