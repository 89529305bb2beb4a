PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint faults dist docs

install: .venv/.installed

.venv/.installed: pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("traindock needs Python 3.11 to 3.14: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --editable '.[dev,onnx,s3]'
	touch $@

demo: install
	@$(BIN)/traindock demo

test: .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

faults: .venv/.installed-dev
	$(BIN)/python -m tests.recovery.suite

dist: .venv/.installed-dev
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/pytest tests/check_dist.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m docs.generate
