name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  archive:
    strategy:
      matrix:
        include:
          - {target: x86_64-linux, runner: ubuntu-24.04}
          - {target: aarch64-linux, runner: ubuntu-24.04-arm}
          - {target: aarch64-macos, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup update stable
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid -p credstrap | sed 's/.*[#@]//')"
      - run: scripts/release ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist/credstrap-*.tar.gz*

  image:
    needs: archive
    runs-on: ubuntu-24.04
    # The image takes its glibc and its authorities from Debian.
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: target/dist
          merge-multiple: true
      - run: apt-get update && apt-get install --yes python3-venv
      - run: scripts/release oci
      - name: Write the bill of materials
        run: |
          cargo install --locked cargo-cyclonedx
          cargo cyclonedx --format json --target all
          cp credstrap.cdx.json "target/dist/credstrap-${GITHUB_REF_NAME#v}.cdx.json"
      - uses: actions/upload-artifact@v4
        with:
          name: all
          path: target/dist/credstrap-*

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: all
      - run: sha256sum --check ./*.sha256 && rm ./*.sha256 && sha256sum credstrap-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --notes "See CHANGELOG.md." ./*
        env:
          GH_TOKEN: ${{ github.token }}
