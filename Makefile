PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .venv-peers/.installed

.PHONY: run install test lint validate bench

run: $(INSTALLED)  ## price the default put; pass overrides as ARGS="..."
	$(BIN)/qrl price $(ARGS)

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: $(INSTALLED)  ## the long accuracy tables; name some of them as ARGS="..."
	$(BIN)/python -m studies.validate $(ARGS)

bench: $(INSTALLED) $(PEERS)  ## timings beside the peers; name some of them as ARGS="..."
	$(BIN)/python -m studies.bench $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# FinancePy pins numpy and others, so the peers get an environment of their own.
$(PEERS): studies/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
