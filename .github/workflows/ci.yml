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

jobs:
  check:
    runs-on: ubuntu-24.04
    # The scripts install their tools from Debian's packages, as root.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # cargo can't clone a shallow repository, and two checks depend on this one by git URL.
          fetch-depth: 0
      - name: Prepare the container
        run: |
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
      - run: .ci/run
