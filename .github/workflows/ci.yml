name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", run: bash .ci/run }
          - { python: "3.12", run: apt-get update -qq && make test }
          - { python: "3.13", run: apt-get update -qq && make test }
          - { python: "3.14", run: apt-get update -qq && make test }
    container:
      image: python:${{ matrix.python }}-bookworm
      options: --security-opt seccomp=unconfined # ThreadSanitizer needs `setarch -R`, which Docker's default refuses.
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - if: matrix.python == '3.11'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory '*'
      - run: ${{ matrix.run }}

  # Each wheel is installed and tested on its own system; `tool.cibuildwheel` in pyproject.toml says how.
  wheels:
    needs: check
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel --output-dir dist
      - if: matrix.os == 'ubuntu-24.04'
        run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist
