PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Pinned versions are those of the image. Leave this empty to take the newest instead.
CONSTRAINTS ?= --constraint constraints.txt

.PHONY: demo test lint container

demo: $(VENV)/.app
	$(BIN)/petsubspace-demo demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadscope

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

container:
	scripts/container.sh

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet $(CONSTRAINTS) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet $(CONSTRAINTS) --editable '.[dev]'
	touch $@
