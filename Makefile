.PHONY: demo test soak faults fault-soak fuzz bench consumer released-code versions upstream-specs lint vet generate verify

# Run the crashing reload sequence four ways against a real API server.
demo:
	@cd hack && go run ./demo

# Leaving out packages with no tests saves compiling the API server with -race.
HAS_TESTS = {{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}

# Without kube-apiserver its tests skip, or under CI=true fail. Tests on real servers
# mostly wait, hence -p. Vetting is left to make vet. The suites that depend on how
# kube-apiserver lists run again on an etcd that lets it stream.
test:
	go test -race -vet=off -timeout=30m ./...
	cd hack && KUBEBUILDER_ASSETS="$$(scripts/kube-assets.sh)" go test -race -vet=off -timeout=30m -p=4 -count=1 $$(go list -f '$(HAS_TESTS)' ./...)
	cd hack && KUBEBUILDER_ASSETS="$$(scripts/kube-assets.sh '' 3.7.0)" go test -race -vet=off -timeout=30m -count=1 -skip 'TestAlert|TestEmbedded|/embedded|//embedded' ./e2e ./faults

# KUBERNETES and ETCD (3.4.16 or 3.7.0) pick the servers for soak, faults and fault-soak.
ON_SERVERS = cd hack && assets="$$(scripts/kube-assets.sh '$(KUBERNETES)' '$(ETCD)')" && KUBEBUILDER_ASSETS="$$assets"

# The long forms of the soak and property tests. SEED picks the random steps.
SEED ?= 1
soak:
	SOAK=1 go test -race -count=1 -timeout=30m -v -run 'Soak|Flat' ./factory ./scheme
	SOAK=1 go test -count=1 -timeout=30m -run EveryKind ./internal/wire
	go test -race -count=1 -timeout=2h -run EndEqual ./factory -rapid.checks=2000 -rapid.seed=$(SEED)
	go test -count=1 -timeout=2h -run RandomFaults ./factory/internal/differential -rapid.checks=2000 -rapid.seed=$(SEED)
	$(ON_SERVERS) SOAK=1 go test -race -count=1 -timeout=30m -v ./e2e
	$(ON_SERVERS) SOAK=1 go test -race -count=1 -timeout=30m -v ./election
	$(ON_SERVERS) SOAK=1 go test -race -count=1 -timeout=30m -v -run ThreeReplicas ./controllerruntime
	$(ON_SERVERS) SOAK=1 go test -race -count=1 -timeout=30m -v -run TestShapes ./shapes
	$(ON_SERVERS) SOAK=1 go test -race -count=1 -timeout=30m -v ./tenants -seed=$(SEED)

# Every benchmark beside client-go, and the figures and the chart in the docs.
bench:
	hack/scripts/bench.sh

# The fault suite alone. SOAK=1 runs it with longer faults, and with the default
# back-off and deadlines.
FAULTS = $(ON_SERVERS) go test -race -count=1 -parallel=4 -v ./faults
faults:
	$(FAULTS) -timeout=30m -skip Soak

# Random faults for DURATION.
DURATION ?= 10m
fault-soak:
	export SOAK=1; $(FAULTS) -timeout=0 -run Soak -seed=$(SEED) -duration=$(DURATION)

# The decoders' fuzz targets that match FUZZ, for FUZZ_SECONDS in all, each on FUZZ_WORKERS cores.
# Coverage is counted in internal/wire only: counting it in client-go too leaves a few runs a second.
# An input that fails is saved under internal/wire/testdata, where go test runs it.
FUZZ ?= .
FUZZ_SECONDS ?= 600
FUZZ_WORKERS ?= 1
FUZZ_DIR ?= $(CURDIR)/.tools/fuzz
fuzz:
	go test -c -vet=off -gcflags=-d=libfuzzer -o '$(FUZZ_DIR)/wire.test' ./internal/wire
	cd internal/wire && dir='$(FUZZ_DIR)' && set -- $$("$$dir/wire.test" -test.list '^Fuzz' | grep -E '$(FUZZ)') && \
	{ [ $$# -gt 0 ] || { echo "No fuzz target matches FUZZ." >&2; exit 2; }; } && for target; do \
		echo "== $$target"; \
		"$$dir/wire.test" -test.run '^$$' -test.fuzz "^$$target\$$" -test.fuzztime "$$(($(FUZZ_SECONDS) / $$# + 1))s" \
			-test.parallel $(FUZZ_WORKERS) -test.fuzzminimizetime 5x -test.fuzzcachedir "$$dir/corpus" || exit; \
	done

# Install, generate and sync in a module outside the checkout, on the oldest client-go.
consumer:
	hack/scripts/consumer.sh

# Code that the released generator wrote must build on this checkout.
released-code:
	hack/scripts/released-code.sh

# A consumer on each newer client-go, and the root module's tests on the newest. ALL=1 adds the
# slow tests, the minor in between, and every way to install.
versions:
	hack/scripts/versions.sh

# controller-runtime's own specs for its cache and its read-your-writes client, on our cache,
# at both of its versions.
upstream-specs:
	MINOR=v0.36 hack/scripts/upstream-specs.sh
	MINOR=v0.37 hack/scripts/upstream-specs.sh

# Each checkout has its own cache. golangci-lint looks findings up by a package's contents but
# stores them with absolute paths, so a shared cache reports those of a checkout that is gone,
# where no //nolint comment or "Code generated" line can be read to excuse them.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/golangci-lint-cache
lint:
	lint="$$(hack/scripts/golangci-lint.sh)" && "$$lint" run ./... && cd hack && "$$lint" run ./...

vet:
	go vet ./...
	cd hack && go vet ./...

generate:
	hack/scripts/generate.sh

# Fail if generated code or a go.mod is out of date.
verify:
	hack/scripts/generate.sh --check
	go mod tidy -diff
	cd hack && go mod tidy -diff
