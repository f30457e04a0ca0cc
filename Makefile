PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PORT ?= 3000
export DAGSTER_DISABLE_TELEMETRY := true

.PHONY: install demo ui test test-spark lint lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "pla needs Python 3.11 or later: make PYTHON=python3.11 …")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint requirements.lock --editable '.[dev]'
	@touch $@

demo: $(INSTALLED)
	$(BIN)/pla run
	$(BIN)/pla sql "select region, sum(transactions) as transactions, sum(revenue_usd) as revenue_usd from gold.sales_transactions group by region order by region"

ui: $(INSTALLED)
	mkdir -p .dagster && cp dagster.yaml .dagster/
	PATH="$(CURDIR)/$(BIN):$$PATH" DAGSTER_HOME="$(CURDIR)/.dagster" dagster dev --workspace workspace.yaml --host 127.0.0.1 --port $(PORT)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 -m 'not spark'
	$(BIN)/pytest --engine spark -m 'parity or spark'

test-spark: $(INSTALLED)
	$(BIN)/pytest --engine spark -m 'engine or spark'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra dev pyproject.toml --output-file requirements.lock
