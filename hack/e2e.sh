#!/usr/bin/env bash
# Runs the lab's tests that match a pattern of `go test -run`.
set -euo pipefail
cd "$(dirname "$0")/.."
pattern=${1-}

# A package may start a whole lab before go test finds that nothing in it matches, and then pass.
packages=()
known=()
for package in ./test/lab ./test/e2e; do
	mapfile -t tests < <(grep -lE '^//go:build .*\be2e\b' "$package"/*_test.go | xargs -r grep -hoP '^func \KTest(?!Main\()\w+')
	known+=("${tests[@]}")
	for test in "${tests[@]}"; do
		if grep -qP -- "${pattern%%/*}" <<<"$test"; then
			packages+=("$package")
			break
		fi
	done
done
if [ ${#packages[@]} -eq 0 ]; then
	echo "RUN=$pattern matches none of: ${known[*]}" >&2
	exit 1
fi

# Only the tests in files named *vm_test.go boot virtual machines.
if grep -qP -- "${pattern%%/*}" < <(grep -shoP '^func \KTest\w+' test/{lab,e2e}/*vm_test.go); then
	hack/prerequisites.sh vm
fi

# A machine holds one lab at a time.
exec go test -tags e2e -p 1 -count=1 -v -timeout 3h -run "$pattern" "${packages[@]}"
