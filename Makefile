# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs gallery install-test

demo: .venv/.base
	$(BIN)/vhat evaluate random-walk --seed 0

test: .venv/.test
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks.$(or $(NAME),simulation)

docs: .venv/.docs
	$(BIN)/python tools/reference.py
	$(BIN)/zensical build --strict

install-test:
	.ci/install-test $(PYTHON)

gallery: .venv/.base
	for name in $$($(BIN)/vhat figure | cut -d' ' -f1); do $(BIN)/vhat figure $$name --out docs/pictures/$$name.png; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
