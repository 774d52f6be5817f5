name: CI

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

jobs:
  test:
    # The runners have no GPU, so the GPU tests are compiled and then skipped. The simulator's tests need CUDA.
    name: Debian 12, ${{ matrix.cuda && 'CUDA 13' || 'no CUDA' }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      # Open MPI needs more shared memory than the default; the sanitizers may turn address randomisation off.
      options: --shm-size=2g --cap-add=SYS_PTRACE --security-opt=seccomp=unconfined
    strategy:
      fail-fast: false
      matrix:
        cuda: [true, false]
    steps:
      - name: Install what the checkout needs
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git python3 python3-venv
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - name: Install CUDA
        if: matrix.cuda
        run: |
          .github/install-cuda /usr/local/cuda
          echo /usr/local/cuda/bin >>"$GITHUB_PATH"
          echo /usr/local/cuda/lib >/etc/ld.so.conf.d/cuda.conf
          ldconfig
      - run: .ci/run
        env:
          MESHAX_ALL_HEADERS: 1
