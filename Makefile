PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS ?= .venv-peers

.PHONY: demo test test-long learning bench

demo: $(VENV)/core
	@out=runs/demo-$$(date +%Y%m%d-%H%M%S) && set -x && \
	$(BIN)/polyak train sac Pendulum-v1 --config configs/demo.yaml --out $$out && \
	$(BIN)/polyak eval $$out --checkpoint best

test: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The full matrices, the wheel, and the proof that each trap's test catches its fault.
test-long: $(VENV)/dev
	$(BIN)/pytest -m long -n auto --maxprocesses 4

# Choose some with, say, K=pendulum.
learning: $(VENV)/dev
	$(BIN)/pytest checks -s -k "$(K)"

bench: $(VENV)/dev $(PEERS)/ready
	$(BIN)/python benchmarks/throughput.py $(PEERS)/bin/python
	$(BIN)/python benchmarks/buffer_size.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Polyak needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,gymnax,mujoco]'
	@touch $@

$(PEERS)/ready: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r benchmarks/peers.txt
	@touch $@
