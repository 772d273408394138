PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
NOW := $(shell date +%Y%m%d-%H%M%S)
RUN := data/local/rl2-ml10-$(NOW)
REDUCED := --goals 2 --adaptation-episodes 1 --episodes 1
# Tests run side by side, where a thread that spins as it waits takes another test's core.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: run check test test-gpu lowest lint docs bench results

# About three minutes on two cores of an AMD EPYC.
run: .venv/installed
	$(BIN)/metarl train rl2 ml10 --preset quick --evaluation-goals 0 --log-dir $(RUN)
	$(BIN)/metarl evaluate $(RUN) --split train $(REDUCED) --no-controls
	$(BIN)/metarl evaluate $(RUN) --split validation $(REDUCED)

check: lint
	$(PYTEST) --quiet -m "not slow"

test: .venv/installed-dev
	$(PYTEST)

# Every CUDA path, and then the main presets' speed on the GPU and on the CPU.
test-gpu: .venv/installed-dev
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch finds no GPU")'
	$(PYTEST) tests/learners/test_device.py -k "cuda and not pretend"
	$(BIN)/python -m benchmarks.speed.training --device cuda

# Every test, on the lowest version of each package that setup.cfg allows.
lowest:
	$(PYTHON) -m venv --clear build/lowest
	sed -nE 's/^ +([A-Za-z0-9_-]+)>=([0-9.]+).*/\1==\2/p' setup.cfg > build/lowest.txt
	build/lowest/bin/python -m pip install --constraint build/lowest.txt --editable ".[dev,atari,robotics,popgym,minigrid,teams]"
	build/lowest/bin/python -m pytest --numprocesses auto --maxprocesses 4 --ignore tests/sampling/test_ray.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.speed

# About an hour on two cores.
results: .venv/installed
	$(BIN)/python -m benchmarks.results reproductions --again

# metarl and its requirements alone.
.venv/installed: setup.cfg setup.py constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("metarl needs Python 3.11 to 3.13: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# The other targets each add their own extras.
EXTRAS_dev := dev,ray,atari,robotics,popgym,minigrid,minari,teams,wandb
EXTRAS_docs := docs
EXTRAS_bench := bench,robotics

.venv/installed-%: .venv/installed
	$(INSTALL) --editable ".[$(EXTRAS_$*)]"
	touch $@
