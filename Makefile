PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export GX_ANALYTICS_ENABLED = false

.PHONY: demo test test-oldest lint simulate generated

demo: $(VENV)/.demo
	$(BIN)/python sample_pipelines/loans.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto

# Every direct dependency at its lower bound.
test-oldest: $(VENV)/.lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/python .ci/lower_bounds.py pandera gx > .venv-oldest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest -c .venv-oldest/pins.txt \
		-e '.[pandera,gx]' --group test
	.venv-oldest/bin/python -m pytest -n auto -m 'not slow' -W 'ignore::DeprecationWarning'

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

simulate: $(VENV)/.demo
	$(BIN)/python benchmarks/error_rates.py
	$(BIN)/python benchmarks/other_bounds.py

# Rewrites the files that are derived from others.
generated: $(VENV)/.test
	$(BIN)/python -m tests.generated

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.demo: pyproject.toml $(VENV)/.pip
	$(BIN)/python -m pip install --quiet -e '.[pandera,gx]'
	touch $@

$(VENV)/.test: pyproject.toml $(VENV)/.pip
	$(BIN)/python -m pip install --quiet -e '.[pandera,gx]' --group test
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --group lint
	touch $@
