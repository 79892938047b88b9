# For .github/workflows/. It expects a runner with the target devices and fusion-cache installed, the fusions in
# kernels/, any lists of misses in misses/, and the text of both keys as a secret and a variable of the repository.
name: Warm and push the kernel cache

on:
  push:
    branches: [main]
    paths: ["kernels/**", "misses/**"]

permissions:
  contents: read

jobs:
  warm:
    runs-on: self-hosted
    env:
      FUSION_CACHE_PATH: ci.db
      FUSION_CACHE_REMOTE: s3://example-team/kernels
      FUSION_CACHE_TRUST: ${{ vars.FUSION_CACHE_PUBLIC_KEY }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
    steps:
      - uses: actions/checkout@v4
      - name: Tune what the remote lacks
        run: |
          shopt -s nullglob
          fusion-cache warm kernels/*.fuse misses/*.misses --device all --budget 10m
      - name: Sign and push
        run: fusion-cache push --key <(printenv SECRET_KEY)
        env:
          SECRET_KEY: ${{ secrets.FUSION_CACHE_SECRET_KEY }}
