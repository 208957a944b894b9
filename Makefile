# Each target sets up its own virtual environment, but for those that need a GPU: they use PYTHON as
# it is, and so run on a machine with no network. ARGS goes to the target's program.
PYTHON ?= python3
# The interpreters of the two stacks: a path, or a version that uv finds or downloads.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?=
UV := .venv-tools/bin/uv
# pytest's own tracebacks parse source, which can crash CPython 3.11 beside xdist's threads.
PYTEST := -m pytest -q -n auto --tb=native
, := ,
# uv leaves packages uncompiled, so with this set each new process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs lint test test-slow test-frameworks test-hostcuda test-oldest test-newest
.PHONY: test-prerelease test-gpu card bench bench-gpu

# uv does not read pip's settings, so it is given any folders of wheels that pip would use.
define environment
	$(PYTHON) -m venv $(@D)
	$(UV) pip install --quiet --python $(@D) $(addprefix --find-links ,$(PIP_FIND_LINKS)) --editable $(1)
endef

.venv-tools/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet packaging "uv>=0.9"
	touch $@

.venv-demo/ready: pyproject.toml .venv-tools/ready
	$(call environment,".[cli]")
	touch $@

.venv-docs/ready: pyproject.toml .venv-tools/ready
	$(call environment,".[cli$(,)plot]" --group docs)
	touch $@

.venv/ready: pyproject.toml .venv-tools/ready
	$(call environment,".[cli]" --group test)
	touch $@

# Apart from .venv because faiss-cpu and faiss-gpu cannot share an environment.
.venv-frameworks/ready: pyproject.toml .venv-tools/ready
	$(call environment,".[cli$(,)dask]" --group frameworks)
	touch $@

# The mocks replace the CUDA 12 libraries that faiss-gpu would bring.
.venv-hostcuda/ready: pyproject.toml .venv-tools/ready
	$(call environment,. --group hostcuda)
	$(UV) pip install --quiet --python $(@D) --no-deps faiss-gpu==1.15.1
	touch $@

.venv-bench/ready: pyproject.toml .venv-tools/ready
	$(call environment,".[cli$(,)dask]" --group bench --compile-bytecode)
	touch $@

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

docs: .venv-docs/ready
	rm -rf build/docs docs/reference
	.venv-docs/bin/python -m sphinx -q -W --keep-going -b html -c docs . build/docs

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test: .venv/ready
	.venv/bin/python $(PYTEST) -m "not framework and not slow" $(ARGS)

test-slow: .venv/ready
	.venv/bin/python $(PYTEST) -m "not framework and slow" $(ARGS)

test-frameworks: .venv-frameworks/ready
	.venv-frameworks/bin/python -m pytest -q -m framework $(ARGS)

test-hostcuda: .venv-hostcuda/ready
	.venv-hostcuda/bin/python -m tests.hostcuda $(ARGS)

test-oldest: .venv-tools/ready
	.venv-tools/bin/python -m tests.stacks oldest --python "$(OLDEST_PYTHON)" $(ARGS)

test-newest test-prerelease: test-%: .venv-tools/ready
	.venv-tools/bin/python -m tests.stacks $* --python "$(NEWEST_PYTHON)" $(ARGS)

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

test-gpu:
	$(PYTHON) -m pytest -q -m gpu --require-gpu
	$(PYTHON) -m tests.sanitize

card:
	$(PYTHON) -m tests.card $(ARGS)

bench-gpu:
	$(PYTHON) -m benchmarks gpu $(ARGS)
