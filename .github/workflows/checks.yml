name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.11", targets: lint dist test}
          - {os: ubuntu-latest, python: "3.14", targets: dist demo}
          - {os: macos-latest, python: "3.11", targets: dist demo test}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      PIP_NO_CACHE_DIR: "1" # A second copy of torch's CUDA libraries could fill the disk.
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # A test whose program is missing is skipped, as are those on real data.
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes postgresql redis-server
      - if: runner.os == 'macOS'
        run: |
          brew install postgresql@15 redis
          echo "$(brew --prefix postgresql@15)/bin" >>"$GITHUB_PATH"
      - run: make --keep-going ${{ matrix.targets }}
