GO ?= go

.DEFAULT_GOAL := help
.PHONY: build demo test test-system soak lint bench help

build: ## Build bin/nomad
	$(GO) build -trimpath -o bin/nomad .

demo: build ## Start a development agent, run an example job and show its output
	examples/demo.sh

test: ## Run the tests that need only Go, gcc and make
	$(GO) test -trimpath ./...

test-system: ## Also run those that need root and other programs (see .ci/run)
	$(GO) test -trimpath -tags system ./...

soak: ## Run the seeded simulations for 10,000 seeds
	$(GO) test -trimpath -timeout 0 ./nomad/simulate -run Random -seeds 10000

lint: ## Run go vet and golangci-lint
	$(GO) vet -trimpath -tags system ./...
	golangci-lint run

bench: ## Run the benchmarks
	$(GO) test -trimpath -run '^$$' -bench . ./...

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
