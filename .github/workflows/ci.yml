name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # PyPI's torch for Linux brings gigabytes of CUDA libraries, and the runners have no GPU.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  # The linters, the manual and every test that needs no public corpus.
  full:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make lint
      - run: make test
      - run: make test-lowest

  # What a user does first, on each system. The full suite needs POSIX signals and Linux's memory limits.
  install:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      # The tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - run: pip install '.[onnx,serve,dev]'
      - name: Run the demos, and export a model
        working-directory: ${{ runner.temp }}
        run: |
          for kind in series speech translation; do seqwright demo "$kind"; done
          seqwright export demo/series/runs/* --output series.onnx
      - run: pytest --numprocesses auto tests/settings tests/layers tests/ops tests/model tests/formats
        env:
          OMP_NUM_THREADS: 1
