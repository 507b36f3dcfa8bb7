name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build an earlier release from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/understudy/target
            ~/.cache/understudy/released
            ~/.cargo/registry
          key: ${{ runner.os }}-rust-1.95-${{ hashFiles('Cargo.lock', 'test') }}
      # The Slurm tests make network namespaces, which takes root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
