# Untested: this workflow has never run. The Linux bundle has been built and run with the same
# commands; the Windows and macOS ones have not.
name: Bundles

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-latest, macos-latest]
    timeout-minutes: 45
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.12"
      - name: Install the libraries that Qt needs, for PyInstaller to collect
        if: runner.os == 'Linux'
        run: >
          sudo apt-get update && sudo apt-get install -y libegl1 libgl1 libglib2.0-0 libdbus-1-3
          libfontconfig1 libxkbcommon0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
          libxkbcommon-x11-0
      - run: uv run --locked --no-dev --group bundle pyinstaller --noconfirm packaging/srf-studio.spec
      - run: uv run --no-sync python packaging/try_installed.py dist/srf-studio/srf-studio
      - if: runner.os == 'Linux'
        run: tar -C dist -czf dist/srf-studio-linux.tar.gz srf-studio
      - if: runner.os == 'Windows'
        shell: pwsh
        run: |
          choco install innosetup --no-progress --yes
          iscc "/DVersion=$(uv version --short)" packaging\windows\installer.iss
      - if: runner.os == 'macOS'
        run: hdiutil create -volname "SRF Studio" -srcfolder "dist/SRF Studio.app" dist/srf-studio-macos.dmg
      - uses: actions/upload-artifact@v6
        with:
          name: srf-studio-${{ runner.os }}
          path: dist/srf-studio-*
          if-no-files-found: error
