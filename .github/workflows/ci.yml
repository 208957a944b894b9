name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
    inputs:
      gpu:
        description: Run the GPU tests too, on a self-hosted runner
        type: boolean
        default: true

permissions:
  contents: read

jobs:
  # The newest stacks take the newest stable Python, which uv downloads.
  stage:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stages: [lint demo docs, test test-slow, test-frameworks, test-hostcuda, test-oldest, test-newest]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run ${{ matrix.stages }}

  prerelease:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run test-prerelease

  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - name: Check the installed wheel
        run: python -m pip install dist/*.whl && gpusmote doctor
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl

  # It is started only by hand, so that no pull request can run code on the runner.
  gpu:
    if: github.event_name == 'workflow_dispatch' && inputs.gpu
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install
        run: |
          python3 -m venv .venv-gpu
          .venv-gpu/bin/python -m pip install --upgrade "pip>=25.1"
          .venv-gpu/bin/python -m pip install --editable ".[gpu,cli]" --group common
      - run: .venv-gpu/bin/gpusmote doctor --require-gpu
      - run: make card PYTHON=.venv-gpu/bin/python
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: card
          path: card.json
      - run: make test-gpu PYTHON=.venv-gpu/bin/python
