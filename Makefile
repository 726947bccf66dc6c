PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Airflow and Spark are large, so their tests run only where they are installed.
EXTRAS := contracts,dask,delta,excel,gx,iceberg,pandera,plots,s3,sql
OLDEST := contracts delta excel gx iceberg pandera plots s3 sql
export GX_ANALYTICS_ENABLED = false

.PHONY: demo test test-services test-oldest lint docs simulate bench generated

demo: $(VENV)/.demo
	$(BIN)/python sample_pipelines/loans.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist worksteal -m 'not services'

test-services: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist worksteal -m services

# The core's dependencies and those of most extras, each at its lower bound.
test-oldest: $(VENV)/.lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/python .ci/lower_bounds.py $(OLDEST) > .venv-oldest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest -c .venv-oldest/pins.txt \
		-e '.[$(EXTRAS)]' --group test
	FAIRCHECKS_EXAMPLES=10 .venv-oldest/bin/python -m pytest -n auto --dist worksteal \
		-m 'not slow and not spark' -k 'not dask' --ignore tests/airflow \
		--ignore tests/test_examples.py --ignore tests/contracts/test_datacontract_cli.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

simulate: $(VENV)/.demo
	$(BIN)/python benchmarks/error_rates.py
	$(BIN)/python benchmarks/other_bounds.py
	$(BIN)/python -m benchmarks.real_rows
	$(BIN)/python -m benchmarks.hidden_groups
	$(BIN)/python -m benchmarks.planted_causes
	$(BIN)/python benchmarks/nightly_rates.py
	$(BIN)/python benchmarks/cutoff_margins.py
	$(BIN)/python benchmarks/cutoff_peers.py

# To run some of the contests, name them: make bench ONLY="memory parquet"
bench: $(VENV)/.bench
	FAIRCHECKS_BENCH_AEQUITAS=$(abspath $(VENV))/aequitas/bin/python \
		$(BIN)/python -m benchmarks.speed $(ONLY)
	$(if $(ONLY),,$(BIN)/python benchmarks/growth.py)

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
	$(BIN)/python -m pip install --quiet -e '.[$(EXTRAS)]' --group test
	touch $@

# aequitas holds pandas back, so it has an environment of its own.
$(VENV)/.bench: $(VENV)/.test
	$(BIN)/python -m pip install --quiet -e '.[spark]'
	$(BIN)/python -m venv $(VENV)/aequitas
	$(VENV)/aequitas/bin/python -m pip install --quiet aequitas==1.1.0 divexplorer==0.2.6 pyarrow
	touch $@

$(VENV)/.docs: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --group docs
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(BIN)/python -m pip install --quiet -e '.[airflow]' --group lint
	touch $@
