name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Install software OpenGL
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v4
      - if: runner.os == 'Linux'
        run: python run.py lint && python run.py docs
      - run: python run.py test
