name: dependencies

on:
  schedule:
    - cron: "17 5 * * 1"  # every Monday
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        releases: [lowest, newest]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      # With CI set, a test that needs the public data fails instead of skipping. That data is not in the repository.
      - run: CI='' .ci/${{ matrix.releases }} -n auto
