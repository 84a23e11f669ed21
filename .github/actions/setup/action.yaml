name: Set up
description: Installs Go, and restores the tools that Werft builds on first use.
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        # Exact, since another Go gives other images, and a version's image must not change.
        go-version: 1.26.8
        cache-dependency-path: "**/go.sum"
    - uses: actions/cache@v4
      with:
        path: ~/.cache/werft
        key: tools-${{ github.job }}-${{ hashFiles('hack/tools/**', 'hack/toolchain/**') }}
        restore-keys: tools-${{ github.job }}-
