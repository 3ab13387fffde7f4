# Needs Python 3.11 or newer, and make. The first use of a target installs what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: eval test lint bench scale quality figures constraints

eval: $(VENV)/has-base
	$(BIN)/python -m recoeval case=dense seed=7 output.format=table
	$(BIN)/python -m recoeval experiment=fixtures output.format=table
	$(BIN)/python -m recoeval experiment=rag output.format=table
	$(BIN)/python -m recoeval case=duo output.format=table

test: $(VENV)/has-test
	$(PYTEST) $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-test
	$(BIN)/python -m benchmarks.speed $(ARGS)

scale: $(VENV)/has-test
	$(BIN)/python -m benchmarks.scale $(ARGS)

quality: $(VENV)/has-test
	$(BIN)/python -m benchmarks.quality $(ARGS)

figures: $(VENV)/has-base
	$(BIN)/python -m benchmarks.figures

# Pins for every supported Python and platform. Needs uv.
constraints:
	uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header \
		--no-annotate --extra test --extra lint --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/has-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[test]'
	touch $@

$(VENV)/has-lint: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[test,lint]'
	touch $@ $(VENV)/has-test
