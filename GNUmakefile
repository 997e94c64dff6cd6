export GOFLAGS += -trimpath
# NVIDIA's headers use what they themselves deprecate.
export CGO_CFLAGS = -O2 -g -Wno-deprecated-declarations

.DEFAULT_GOAL := help
.PHONY: build plugins dist cross demo test soak upgrade fixtures lint bench help

build: ## Build bin/nomad
	go build -o bin/nomad .

plugins: ## Build the NVIDIA and the fake GPU plugins into bin/
	go build -o bin/nomad-device-nvidia ./plugins/nvidia
	go build -o bin/nomad-device-fakegpu ./plugins/fakegpu

dist: ## Pack archives and Debian packages into dist/; PLATFORMS="darwin/arm64 ..." adds archives without cgo
	packaging/dist.sh $(PLATFORMS)

cross: ## Check, without compiling them, that the builds for other platforms would compile
	go run ./packaging/crosscheck linux/arm64 darwin/arm64 windows/amd64

demo: build ## Start a small cluster with two teams and fake GPUs, run jobs, and serve the web UI
	go build -o bin/nomad-device-fakegpu ./plugins/fakegpu
	examples/demo.sh

# No result is taken from Go's cache, which cannot see that tests build and run the binary.
test: ## Run the tests that need only Go, gcc and make (.ci/run has the rest)
	go test -count=1 $(TESTFLAGS) ./...

soak: ## Run 10,000 seeds of the simulation, 20 minutes of churn and, as root, 200 real faults
	go test -timeout 0 ./nomad/simulate -v -run Random -seeds 10000
	go test -timeout 0 ./e2e -v -run Churn -churn 20m
	go test -timeout 0 -tags system ./e2e/faults -v -faults 200

RELEASED ?= 117d12d
upgrade: ## Upgrade a running cluster from the release built from the commit RELEASED
	source=$$(mktemp -d) && trap 'rm -r $$source' EXIT && \
		git archive $(RELEASED) | tar -x -C $$source && \
		go build -C $$source -o nomad-released . && \
		go test -count=1 -tags upgrade ./e2e/upgrade -v -source $$source -released $$source/nomad-released

fixtures: ## Record what this build stores and offers, as NAME (see website/docs/guarantees.md)
	go test ./nomad/state ./nomad/cluster ./nomad/history ./client/state ./drivers/supervisor -run '^TestStored' -store=$(or $(NAME),$(error give a NAME))
	go test ./command -run Offered -offer

# With -trimpath, checkouts share what is cached, but golangci-lint's results and cgo's output name
# files by their full paths. Lint reads those files, so it must not get another checkout's.
lint: checkout = $(firstword $(shell pwd | cksum))
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/golangci-lint/checkout-$(checkout)
lint: ## Run go vet, golangci-lint and tsc
	go vet -tags system,upgrade ./...
	CGO_CPPFLAGS=-DCHECKOUT=$(checkout) golangci-lint run
	tsc --checkJs -p ui

bench: ## Run the loads at scale of website/docs/performance.md (12 GiB, 30 minutes)
	go test -p 1 -timeout 0 -run '^$$' -bench . -benchtime 1x ./bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
