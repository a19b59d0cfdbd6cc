PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin
# A file stays on one worker, so that its fixtures are built and its loops compiled once. tests/conftest.py sets the order.
WORKERS := -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test bytecode test-versions test-oldest test-newest lint bench

demo: .venv/installed
	$(BIN)/replay demo

test: bytecode
	$(BIN)/pytest -q $(WORKERS)

# Many tests start a process, and each would compile the source again where Python keeps no bytecode.
bytecode: .venv/with-test .venv/with-peers
	$(BIN)/python -W ignore -m compileall -q -x /tests/ .venv/lib replay cli

test-versions: test-oldest test-newest

# Every dependency at the lowest version that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml | grep -v hatchling > .venv-oldest/pins.txt
	.venv-oldest/bin/pip install -q -c .venv-oldest/pins.txt -e ".[test]"
	.venv-oldest/bin/pytest -q $(WORKERS)

test-newest:
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install -q -e ".[test]"
	.venv-newest/bin/pytest -q $(WORKERS)

lint: .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/with-test .venv/with-peers
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
