PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .venv-financepy/.installed .venv-pfhedge/.installed .venv-ore/.installed
ON_SHEETS := asian callable_note knock_out_max_call model_risk
EXPERIMENTS := $(filter-out $(ON_SHEETS),$(basename $(notdir $(wildcard conf/experiment/*.yaml))))

.PHONY: run install test lint smoke validate bench gpu-check

run: $(INSTALLED)  ## price the default put; pass overrides as ARGS="..."
	$(BIN)/qrl price $(ARGS)

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

smoke: $(INSTALLED)  ## every experiment, at a small size
	for name in $(EXPERIMENTS); do \
		$(BIN)/qrl compare experiment=$$name effort=0.01 eval.paths=64 env.steps=4 || exit; \
	done
	for name in callable_note model_risk; do \
		$(BIN)/qrl compare experiment=$$name effort=0.01 eval.paths=64 terms.maturity=0.25 || exit; \
	done
	for name in asian knock_out_max_call; do \
		$(BIN)/qrl compare experiment=$$name effort=0.01 eval.paths=64 terms.steps=4 || exit; \
	done

gpu-check: $(INSTALLED)  ## every env and agent on CUDA, against the CPU
	$(BIN)/pytest tests/test_devices.py
	$(BIN)/python -m studies.gpu_check $(ARGS)

validate: $(INSTALLED)  ## the long accuracy tables; name some of them as ARGS="..."
	$(BIN)/python -m studies.validate $(ARGS)

bench: $(INSTALLED) $(PEERS)  ## timings beside the peers; name some of them as ARGS="..."
	$(BIN)/python -m studies.bench $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# These peers pin numpy and others, so each gets an environment of its own.
.venv-%/.installed: studies/peers/requirements-%.txt constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
