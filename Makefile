# Each target sets up its own virtual environment, but for the two that need a GPU: those use
# PYTHON as it is, and so run on a machine with no network.
PYTHON ?= python3
, := ,

.PHONY: demo test test-frameworks test-gpu lint bench bench-gpu

define environment
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --upgrade "pip>=25.1"
	$(@D)/bin/python -m pip install --quiet --editable $(1)
	touch $@
endef

.venv-demo/ready: pyproject.toml
	$(call environment,".[cli]")

.venv/ready: pyproject.toml
	$(call environment,".[cli]" --group test)

# Apart from .venv because faiss-cpu and faiss-gpu cannot share an environment.
.venv-frameworks/ready: pyproject.toml
	$(call environment,".[cli$(,)dask]" --group frameworks)

.venv-bench/ready: pyproject.toml
	$(call environment,".[cli$(,)dask]" --group bench)

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

# pytest's own tracebacks parse source, which can crash CPython 3.11 beside xdist's threads.
test: .venv/ready
	.venv/bin/python -m pytest -q -n auto --tb=native -m "not framework"

test-frameworks: .venv-frameworks/ready
	.venv-frameworks/bin/python -m pytest -q -m framework

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

test-gpu:
	$(PYTHON) -m pytest -q -m gpu --require-gpu
	$(PYTHON) -m tests.sanitize

bench-gpu:
	$(PYTHON) -m benchmarks gpu $(ARGS)
