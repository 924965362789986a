name: Tests

on:
  push:
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tests:
    name: ${{ matrix.system }}, ${{ matrix.driver }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, driver: opengl } # llvmpipe
          - { system: ubuntu-latest, driver: webgpu } # lavapipe
          - { system: windows-latest, driver: webgpu } # Direct3D's software adapter. The runner has only OpenGL 1.1.
          - { system: macos-latest, driver: webgpu } # Metal
    env:
      # With both named, a missing driver is a failure.
      MINIGRAD_DEVICE: gl
      MINIGRAD_DRIVER: ${{ matrix.driver }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install Mesa
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libegl1 libgl1 libgl1-mesa-dri mesa-vulkan-drivers libvulkan1
      - run: pip install -e ".[test,webgpu]"
      - name: Report on the driver
        run: python -m minigrad report | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Test
        if: ${{ !cancelled() }}
        # `CI` would also demand PyTorch, MPI and the other programs that .ci/run installs.
        run: env -u CI pytest -n 2
