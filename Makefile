SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

# Go caches a package once per set of flags. With these, builds, tools, vet and lint all share one copy.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(GOFLAGS) -buildvcs=false -trimpath)

PKGS ?= ./...

SWEEP := infrastructure/test/cloud
MOUNTS := infrastructure/agent/internal/volume
IS_ROOT := $(filter 0,$(shell id -u))
TOOLPATH := go run ./hack/cmd/toolpath
DIST_FLAGS = $(if $(REGISTRY),-registry '$(REGISTRY)') $(if $(ARCH),-arch '$(ARCH)') $(if $(PLATFORMS),-platforms '$(PLATFORMS)')

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z0-9-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Each of these installs what a new machine lacks, or stops before anything is built.
.PHONY: needs-go needs-git needs-test needs-mounts needs-lab
needs-go:
	@hack/prerequisites.sh
needs-git:
	@hack/prerequisites.sh git
needs-test:
	@# A few packages' tests may do without what the machine lacks.
	@hack/prerequisites.sh test || [ '$(PKGS)' != ./... ]
needs-mounts:
	@hack/prerequisites.sh mounts
needs-lab:
	@hack/prerequisites.sh lab

##@ Lab (Linux; asks for root through sudo)

.PHONY: up down e2e conformance bin/lab
up: needs-lab bin/lab ## Start the lab and create the cluster demo, or with MESH=1 two connected ones. VM=1 allows virtual machines. Run again to redeploy changed providers.
	$(if $(filter-out 0,$(VM)),@hack/prerequisites.sh vm && bin/lab offer-vms)
	@bin/lab up $(if $(filter-out 0,$(MESH)),--mesh)

down: needs-go bin/lab ## Remove all that the lab started. Keeps the caches.
	@bin/lab down

e2e: export E2E_PATTERN := $(or $(value RUN),Lifecycle)
e2e: needs-git needs-lab ## Run the scenario Lifecycle in the lab, or those that match RUN=pattern.
	@hack/e2e.sh "$$E2E_PATTERN"

conformance: needs-lab ## Run upstream's suites in the lab: Multi-Cluster Services on two connected clusters, and NetworkPolicy on a default one.
	@hack/e2e.sh '^Test(NetworkPolicy)?Conformance$$'

bin/lab:
	go build -o $@ ./test/lab/cmd/lab

##@ Development (PKGS=./folder/... narrows generate, lint and test)

.PHONY: test test-mounts lint generate verify
test: needs-test ## Run the unit and integration tests with the race detector. Needs root only to install a missing package.
	@$(TOOLPATH) kubernetes etcd kustomize clusterctl helm headscale >/dev/null
	CGO_ENABLED=1 go test -race -timeout 45m -skip '^TestSweep$$' $(PKGS)
	@# The sweep repeats code that has just run with the race detector some hundred times, so it goes without.
	@# In its own folder, go test shows its count of cases even though it passes.
	$(if $(filter %/$(SWEEP),$(shell go list $(PKGS))),cd $(SWEEP) && go test -timeout 30m -parallel 4 -run '^TestSweep$$')
	$(if $(filter %/$(MOUNTS),$(shell go list $(PKGS))),$(if $(IS_ROOT),$(MAKE) test-mounts,@echo 'Not run: the tests of the CSI plugin, which need root. `make test-mounts` runs them with sudo.'))

test-mounts: needs-mounts ## Test the CSI plugin on loop devices, also with csi-test's sanity suite. Asks for root through sudo.
	sanity=$$($(TOOLPATH) csi-sanity); CGO_ENABLED=1 go test -race -tags mounts -v -exec "$(if $(IS_ROOT),,sudo )env 'CSI_SANITY=$$sanity'" ./$(MOUNTS)

# golangci-lint finds cached results by content but keeps absolute paths in them. A result from another
# checkout then escapes its nolint comment, so each place has a cache of its own.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache/$(firstword $(shell pwd | cksum))
lint: needs-go ## Run golangci-lint.
	@lint=$$($(TOOLPATH) golangci-lint); "$$lint" run $(PKGS)

generate: needs-go ## Regenerate deep copies, CRDs, RBAC, templates and the API reference.
	@gen=$$($(TOOLPATH) controller-gen); PATH="$${gen%/*}:$$PATH" go generate $(PKGS)
	go run ./hack/cmd/apidoc -o docs/api.md infrastructure/config/crd exp/config/crd

verify: needs-git lint ## Lint the code and the workflows, vet, and check that generated files and every go.mod are current.
	@lint=$$($(TOOLPATH) actionlint); "$$lint" .github/workflows/*.yaml
	go vet -tags e2e,bench,mounts $(PKGS)
	hack/verify-current.sh

##@ Benchmarks (Linux; no root)

.PHONY: bench bench-doc
bench: export BENCH_PATTERN := $(value RUN)
bench: needs-go ## Run the benchmarks, or those that match RUN=pattern. Fleet3000 runs only by name. Fails if a request target is missed.
	@$(TOOLPATH) kubernetes etcd capi-core capi-bootstrap >/dev/null
	@go build -o bin/bench/bench ./test/bench/cmd/bench
	@bin/bench/bench -run "$$BENCH_PATTERN"

bench-doc: ## Write the benchmarks' latest figures into docs/performance.md.
	@go run ./test/bench/cmd/bench -publish

##@ Release

.PHONY: dist push
dist: needs-go ## Build the images, the clusterctl repository, the charts and their archive in dist/. Takes REGISTRY, ARCH and PLATFORMS.
	@go run ./hack/cmd/dist $(DIST_FLAGS)

push: needs-go ## Build dist/ for REGISTRY=host/path and push its images and charts there.
	@go run ./hack/cmd/dist -push $(if $(filter-out 0,$(REPLACE)),-replace) $(DIST_FLAGS)
