name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      # The variable holds the host of GitHub's container registry.
      REPOSITORY: ${{ vars.REGISTRY }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: docker/setup-qemu-action@v3
        with:
          platforms: arm64
      - uses: docker/setup-buildx-action@v3
      - run: make .venv/installed
      # This refuses an unset variable, before the login could send the token to a default registry.
      - run: .venv/bin/python hack/release.py build "$GITHUB_REF_NAME" "$REPOSITORY"
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: .venv/bin/python hack/release.py publish "$GITHUB_REF_NAME" "$REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
