PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run test test-browser lint
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
BROWSER_TESTS := tests/dashboard/test_browser.py tests/dashboard/test_journeys.py

run: .venv/installed
	$(BIN)/streamlit run dashboard/Home.py

test: .venv/installed
	$(PYTEST) $(addprefix --ignore=,$(BROWSER_TESTS))

test-browser: .venv/installed
	$(PYTEST) $(BROWSER_TESTS)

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
