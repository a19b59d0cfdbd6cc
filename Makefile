PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: demo test test-versions test-oldest test-newest lint bench

demo: .venv/installed
	$(BIN)/replay demo

# Many tests start a process, and each would compile the source again where Python keeps no bytecode.
test: .venv/with-test .venv/with-peers
	$(BIN)/python -m compileall -q replay cli
	$(BIN)/pytest -q -n 2 --dist loadgroup

test-versions: test-oldest test-newest

# Every dependency at the lowest version that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml | grep -v hatchling > .venv-oldest/pins.txt
	.venv-oldest/bin/pip install -q -c .venv-oldest/pins.txt -e ".[test]"
	.venv-oldest/bin/pytest -q -n 2 --dist loadgroup

test-newest:
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install -q -e ".[test]"
	.venv-newest/bin/pytest -q -n 2 --dist loadgroup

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
