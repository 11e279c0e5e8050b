# Each target sets up what it needs in a virtual environment. Only Python 3.11+ and make are needed.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)-oldest

# uv does not read pip's configuration, so it is told of pip's package index, if there is one.
PIP_INDEX_URL ?= $(shell $(BIN)/python -m pip config get global.index-url 2>/dev/null)
UV_DEFAULT_INDEX ?= $(PIP_INDEX_URL)
INSTALL = UV_DEFAULT_INDEX="$(UV_DEFAULT_INDEX)" $(BIN)/uv pip install --quiet --system-certs
# uv compiles no bytecode. Python must keep its own, or each new process would compile it again.
unexport PYTHONDONTWRITEBYTECODE

# A file's tests stay together, and the files start in the order that tests/conftest.py gives them.
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo check test test-all test-oldest lint bench

demo: $(VENV)/has-package
	rm -rf demo-output
	$(BIN)/python examples/demo.py demo-output

check: lint
	$(PYTEST) -m "not slow and not thorough"

test: lint
	$(PYTEST)

# Also every fault, seed and cluster test, of which `make test` runs a seeded part, and bounds checks.
test-all: lint
	$(PYTEST) -m ""

# The package with the lowest version of each dependency that pyproject.toml accepts.
test-oldest: $(OLDEST)/has-package
	$(OLDEST)/bin/python tests/smoke.py

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# `make bench BENCH="ingest index"` runs only those. BENCH=--help lists the names.
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(BENCH)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv

$(VENV)/has-package: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) --python $(BIN)/python -c constraints.txt -e .
	touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) --python $(BIN)/python -c constraints.txt -e ".[$*]"
	touch $@

$(OLDEST)/has-package: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	@$(INSTALL) --python $(OLDEST)/bin/python --resolution lowest-direct -e .
	touch $@
