name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv sync
      - name: Lint, and check the types for this platform
        if: matrix.python == '3.11'
        run: |
          uv run ruff check .
          uv run ruff format --check .
          uv run mypy
          uv run lint-imports
      # With CI set, a test that needs the public data fails instead of skipping. That data is not in the repository.
      - name: The quick tests
        run: CI='' uv run pytest -n auto
      # Not on Windows, which has no Redis, and where Postgres refuses the runner's administrator account.
      - name: The lessons that start servers
        if: ${{ !cancelled() && runner.os != 'Windows' }}
        run: uv run pytest -n auto --slow -m slow tests/test_going_back.py

  install:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Start a Postgres through pg_ctl, which gives up the administrator's rights
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          & "$env:PGBIN\initdb" -D "$env:RUNNER_TEMP\postgres" -U statelab -A trust -E UTF8 --no-locale
          Start-Process "$env:PGBIN\pg_ctl" 'start', '-D', "$env:RUNNER_TEMP\postgres", '-o', '"-h 127.0.0.1 -p 54329"'
          'STATELAB_POSTGRES_URL=postgresql://statelab@127.0.0.1:54329/postgres' >> $env:GITHUB_ENV
      - run: uv run pytest --slow tests/test_install.py
