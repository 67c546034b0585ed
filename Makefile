PYTHON ?= python3
BIN := .venv/bin
# The pin shares one pip command with the project, so that pip never picks another build of torch.
# Compiling all the packages' modules in advance would take minutes; few of them are ever imported.
INSTALL := $(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable
# The few that are must then keep their bytecode, or every process that a test starts compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs setup

demo: .venv/.core
	$(BIN)/seqwright demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.core
	$(BIN)/python docs/generate.py

setup: .venv/.all

.venv/.core: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.all: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[onnx,ctranslate2,opennmt,tensorboard,dev]'
	touch $@ .venv/.core

$(BIN)/pip:
	$(PYTHON) -m venv .venv
