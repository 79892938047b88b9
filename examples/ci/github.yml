# For .github/workflows/. It expects runners with the target device and fusion-cache installed, the two scripts of this
# folder in ci/, the fusions in kernels/, and the last shipped cache at kernels/shipped.db.
name: Warm the kernel cache

on:
  pull_request:
    paths: ["kernels/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  warm:
    runs-on: self-hosted
    strategy:
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - run: ci/warm-shard ${{ matrix.shard }}/${{ strategy.job-total }} shards kernels/*.fuse
        env:
          BUDGET: 5m
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shards/*.db

  merge:
    needs: warm
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - run: ci/merge-and-gate shards shipped.db >> "$GITHUB_STEP_SUMMARY"
        env:
          BASELINE: ${{ hashFiles('kernels/shipped.db') != '' && 'kernels/shipped.db' || '' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kernel-cache
          path: shipped.*
