#!/usr/bin/env bash
# Fails if a go.mod is untidy, or if `make generate` adds, changes or removes a file.
set -euo pipefail
cd "$(dirname "$0")/.."

for module in go.mod hack/tools/*/go.mod; do
	folder=$(dirname "$module")
	# Tidying these would download two releases of Kubernetes. Their build refuses an incomplete go.mod.
	[[ $folder != hack/tools/kubernetes-* ]] || continue
	if ! go -C "$folder" mod tidy -diff; then
		echo "$module is not tidy: run 'go -C $folder mod tidy'" >&2
		exit 1
	fi
done

# The tree is compared with itself, not with HEAD, so that uncommitted work does not fail the check.
# A scratch index takes in untracked files and leaves the real one alone.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
snapshot() {
	GIT_INDEX_FILE=$scratch/index git add --all && GIT_INDEX_FILE=$scratch/index git write-tree
}

before=$(snapshot)
make generate
after=$(snapshot)
if [ "$before" != "$after" ]; then
	git --no-pager diff --stat "$before" "$after" >&2
	echo "These generated files were out of date. They are current now: commit them." >&2
	exit 1
fi
