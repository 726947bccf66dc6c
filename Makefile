PYTHON ?= python3
VENV ?= .venv
CONDA ?= $(shell command -v micromamba || echo conda)
BIN := $(VENV)/bin
# Airflow and Spark are large, so their tests run only where they are installed.
EXTRAS := contracts,dagster,dask,delta,excel,gx,iceberg,notify,pandera,plots,s3,sql
OLDEST := contracts dagster excel gx notify pandera plots s3 spark sql
NEWEST := apache-airflow apache-airflow-core apache-airflow-task-sdk dagster dagster-pipes \
	dagster-shared great-expectations narwhals pandera polars polars-runtime-32 pyarrow
COMMA := ,
SEED ?= 0
TEST_OLDEST := FAIRCHECKS_EXAMPLES=10 .venv-oldest/bin/python -m pytest -n auto --dist worksteal
export GX_ANALYTICS_ENABLED = false
# Many tests start Python afresh, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-services test-warehouses test-trino test-oldest test-oldest-airflow test-newest lint docs simulate bench generated

demo: $(VENV)/.demo
	$(BIN)/python sample_pipelines/loans.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist worksteal -m 'not services'

test-services: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist worksteal -m services

# The SQL for warehouses, on ZetaSQL, ClickHouse and an emulator of Snowflake.
test-warehouses: .venv-warehouses/.ready
	.venv-warehouses/bin/python -m pytest -n auto --dist loadgroup tests/warehouses -k 'not trino'

# The server takes 750 MB, and needs Java 17.
test-trino: .venv-warehouses/.ready .venv-trino/bin/trino-server
	FAIRCHECKS_TRINO=$(abspath .venv-trino)/opt/trino-server \
		.venv-warehouses/bin/python -m pytest tests/warehouses -k trino

# The core's dependencies and those of most extras, each at its lower bound. Spark 3.5 needs the
# pandas of its time, and pandera 0.26 the petl. The extras for Delta and Iceberg need a later Polars
# and PyArrow than the core does, and so do some tests of the NumPy counter. Those come last.
test-oldest: $(VENV)/.lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/python .ci/lower_bounds.py $(OLDEST) > .venv-oldest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest -c .venv-oldest/pins.txt \
		-e '.[$(subst $() ,$(COMMA),$(OLDEST))]' --group test 'pandas<2.3' 'petl<1.7.17' deltalake==1.6.1
	$(TEST_OLDEST) -m 'not newest and not spark' -k 'not dask and not delta and not iceberg' \
		--ignore tests/storage --ignore tests/tally/test_fast_paths.py \
		--ignore tests/airflow --ignore tests/dbt --ignore tests/test_examples.py \
		--ignore tests/contracts/test_datacontract_cli.py --ignore tests/publish/test_no_loss.py
	.venv-oldest/bin/python -m pytest -W 'ignore:unclosed <socket.socket:ResourceWarning' -m 'spark and not newest' \
		tests/engines/test_conformance.py tests/engines/test_joins.py tests/engines/test_gx.py tests/pandera
	$(BIN)/python .ci/lower_bounds.py delta iceberg > .venv-oldest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest -c .venv-oldest/pins.txt -e '.[delta,iceberg]'
	$(TEST_OLDEST) -m 'not newest and not spark' tests/publish tests/storage tests/tally/test_fast_paths.py \
		tests/compat tests/files/test_parquet.py

# The first Airflow 3 with the providers of its day, and the oldest Polars and PyArrow. It has no
# dag.test(), so a real scheduler runs the sample.
test-oldest-airflow: $(VENV)/.test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest-airflow
	$(BIN)/python .ci/lower_bounds.py airflow | grep -E '^(apache-airflow|polars|pyarrow|numpy)' \
		> .venv-oldest-airflow/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest-airflow -c .venv-oldest-airflow/pins.txt \
		--exclude-newer 2025-06-11 apache-airflow apache-airflow-providers-sqlite
	$(BIN)/uv pip install --quiet --python .venv-oldest-airflow -c .venv-oldest-airflow/pins.txt \
		-e '.[airflow]' pytest hypothesis
	.venv-oldest-airflow/bin/python -m pytest tests/airflow/test_parsing.py tests/airflow/test_scheduler.py

# The integrations on the newest releases of their tools, pre-releases included.
test-newest: $(VENV)/.test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-newest
	$(BIN)/uv pip install --quiet --python .venv-newest -e '.[$(EXTRAS),airflow]' --group test --group providers
	$(BIN)/uv pip install --quiet --python .venv-newest --prerelease allow -e '.[$(EXTRAS),airflow]' \
		$(NEWEST:%=--upgrade-package %)
	.venv-newest/bin/python -m pytest -n auto --dist worksteal -m 'not spark' \
		tests/airflow tests/dagster tests/gx tests/pandera tests/tally tests/compat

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
	$(BIN)/python -m benchmarks.metric_bounds
	$(BIN)/python -m benchmarks.real_rows
	$(BIN)/python -m benchmarks.small_groups
	$(BIN)/python -m benchmarks.quiet_years
	$(BIN)/python -m benchmarks.hidden_groups
	$(BIN)/python -m benchmarks.planted_causes
	$(BIN)/python benchmarks/nightly_rates.py
	$(BIN)/python benchmarks/cutoff_margins.py
	$(BIN)/python benchmarks/cutoff_peers.py

# To run some of the contests, name them: make bench ONLY="memory parquet"
bench: $(VENV)/.bench
	FAIRCHECKS_BENCH_AEQUITAS=$(abspath $(VENV))/aequitas/bin/python \
		$(BIN)/python -m benchmarks.speed $(ONLY)
	$(if $(ONLY),,$(BIN)/python benchmarks/growth.py --seed $(SEED))
	$(if $(ONLY),,$(BIN)/python -m benchmarks.sweep --seed $(SEED))
	$(if $(ONLY),,$(BIN)/python -m benchmarks.metric_speed)
	$(if $(ONLY),,$(BIN)/python benchmarks/status_page.py)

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
	$(BIN)/python -m pip install --quiet -e '.[$(EXTRAS)]' --group test --group examples
	touch $@

# aequitas holds pandas back, so it has an environment of its own.
$(VENV)/.bench: $(VENV)/.test
	$(BIN)/python -m pip install --quiet -e '.[spark]'
	$(BIN)/python -m venv $(VENV)/aequitas
	$(VENV)/aequitas/bin/python -m pip install --quiet aequitas==1.1.0 divexplorer==0.2.6 pyarrow
	touch $@

.venv-warehouses/.ready: $(VENV)/.test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-warehouses
	$(BIN)/uv pip install --quiet --python .venv-warehouses -e '.[contracts]' --group warehouses
	touch $@

.venv-trino/bin/trino-server:
	$(CONDA) create --quiet --yes --prefix $(abspath .venv-trino) --override-channels -c conda-forge \
		--no-deps trino-server=434

$(VENV)/.docs: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --group docs
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(BIN)/python -m pip install --quiet -e '.[airflow]' --group lint
	touch $@
