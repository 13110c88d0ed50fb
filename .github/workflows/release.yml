# Builds the packages for each system, and keeps them as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: scripts/package
      - if: runner.os == 'Linux'
        run: |
          scripts/test-packages
          docker save hotbed | gzip >"target/packages/hotbed-image-$(uname -m).tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: hotbed-${{ matrix.runner }}
          path: target/packages
          if-no-files-found: error
