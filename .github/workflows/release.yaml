name: Release

# A tag names an archive. The providers in it have the versions in clusterctl-settings.json.
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: release

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  release:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Build the release and push its images
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          make push REGISTRY="ghcr.io/$GITHUB_REPOSITORY"
      - name: Publish the archive
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          versions=$(jq --raw-output '.providers[] | "- \(.name) \(.version)"' dist/release.json)
          gh release create "$GITHUB_REF_NAME" dist/werft.tar.gz dist/checksums.txt \
            --verify-tag --notes "$versions" --generate-notes --prerelease=${{ contains(github.ref_name, '-') }}
