PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run test test-long test-browser lint
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

run: .venv/installed
	$(BIN)/streamlit run dashboard/Home.py

test: .venv/installed
	$(PYTEST) -m "not long and not browser"

test-long: .venv/installed
	$(PYTEST) -m "long and not browser"

test-browser: .venv/installed
	$(PYTEST) -m browser

lint: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --requirement requirements.txt
	touch $@
