PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)

.PHONY: demo test test-ray test-programs bench peers

demo: .venv-demo/installed
	.venv-demo/$(BIN)/outlay demo

test: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports
	$(DEV)/pytest -q -n auto

test-ray: .venv/installed-ray
	$(DEV)/pytest -q -m ray

bench: .venv/installed
	$(DEV)/python -m benchmarks $(ARGS)

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install -q -e ".[dev]"
	touch $@

.venv/installed-ray: .venv/installed
	$(DEV)/python -m pip install -q -e ".[dev,ray]"
	touch $@
