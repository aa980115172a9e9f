.PHONY: demo test soak faults fault-soak bench consumer released-code versions upstream-specs lint vet generate verify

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
	cd hack && KUBEBUILDER_ASSETS="$$(scripts/kube-assets.sh '' 3.7.0)" go test -race -vet=off -timeout=30m -count=1 -skip 'TestEmbedded|/embedded|//embedded' ./e2e ./faults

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

# Install, generate and sync in a module outside the checkout, by each install route.
consumer:
	hack/scripts/consumer.sh

# Code that the released generator wrote must build on this checkout.
released-code:
	hack/scripts/released-code.sh

# The root module's tests, and a consumer, on the next client-go. ALL=1 adds the slow tests.
versions:
	hack/scripts/versions.sh

# controller-runtime's own specs for its cache and its read-your-writes client, on our cache.
upstream-specs:
	hack/scripts/upstream-specs.sh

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
