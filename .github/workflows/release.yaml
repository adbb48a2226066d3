# On a tag vVERSION, publishes to the repository that it runs in: the archives as its release, the image as
# ghcr.io/OWNER/REPOSITORY:VERSION, and the chart as oci://ghcr.io/OWNER/REPOSITORY/charts/polexc.
name: release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
defaults:
  run: {shell: bash}
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - name: The tag is the version
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml ||
            { echo "::error::$GITHUB_REF_NAME is not the version in Cargo.toml"; exit 1; }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: The tests that need no cluster
        if: runner.os == 'Linux'
        run: cargo test --locked
      - name: The static binary and the image
        if: runner.os == 'Linux'
        run: |
          make image
          scripts/dist cli target/image/polexc
          scripts/dist image
      - name: The command line
        if: runner.os == 'macOS'
        run: |
          cargo build --release --locked
          scripts/dist cli target/release/polexc
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v8
        with: {path: target/dist, merge-multiple: true}
      - name: Log in to the registry
        env:
          TOKEN: ${{ github.token }}
        run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
          helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
      - name: Push the image and the chart
        run: scripts/publish "ghcr.io/${GITHUB_REPOSITORY,,}"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes target/dist/*
