# Each target sets up what it needs in .venv, except that the oldest versions have an environment of their own.
PYTHON ?= python3
BIN := .venv/bin
LOWEST := .cache/lowest

.PHONY: demo test test-lowest lint bench study docs gallery install-test

demo: .venv/.base
	$(BIN)/vhat evaluate random-walk --seed 0

test: .venv/.test
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-lowest: $(LOWEST)/.test
	$(LOWEST)/bin/pytest --numprocesses 2 --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks.$(or $(NAME),simulation)

study: .venv/.bench
	$(BIN)/python tools/studies.py $(NAME)

docs: .venv/.docs
	$(BIN)/python tools/reference.py
	$(BIN)/zensical build --strict

install-test:
	.ci/install-test $(PYTHON)

gallery: .venv/.base
	for name in $$($(BIN)/vhat figure | cut -d' ' -f1); do $(BIN)/vhat figure $$name --out docs/pictures/$$name.png; done
	$(BIN)/python tools/notebook.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# As requirements the pins install every extra for users, and as constraints they spare pip trying newer versions.
$(LOWEST)/.test: pyproject.toml tools/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tools/lowest.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --requirement $(LOWEST)/pins.txt --constraint $(LOWEST)/pins.txt --editable ".[test]"
	touch $@
