#!/usr/bin/env bash
# Runs controller-runtime's own specs for its cache, and for its read-your-writes client, on
# controllerruntime.NewCache. They are copied from the module cache to a temporary module.
# MINOR picks the client-go, and with it the controller-runtime. The default is the oldest.
# Arguments go to "go test", as in: upstream-specs.sh -ginkgo.focus=Multi-Namespace
set -euo pipefail
cd "$(dirname "$0")/../.."
source hack/scripts/minor.sh
root=$PWD
module=github.com/safeinformer/safeinformer

KUBEBUILDER_ASSETS=$(hack/scripts/kube-assets.sh)
export KUBEBUILDER_ASSETS GOWORK=off
use_minor "${MINOR:-$oldest}"

# The module has a copy of hack's servers, since requiring hack would raise its client-go.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/internal"
cp -R hack/internal/server "$work/internal"
cp go.{mod,sum} "$work"
cd "$work"
go mod edit -module=$module/hack -require=$module@v0.0.0 -replace=$module="$root"
go get k8s.io/{api,apimachinery,client-go}@"$client_go" sigs.k8s.io/controller-runtime@"$controller_runtime"
upstream=$(go list -m -f '{{.Dir}}' sigs.k8s.io/controller-runtime)

# suite PACKAGE FILE...: those of upstream's files, with our cache, as a package with a server of its own.
suite() {
	local package=$1 file
	shift
	mkdir "$package"
	cp "$root/hack/testdata/upstream-specs/suite_test.go" "$package"
	for file; do
		sed -E -e "s/^package ${package}_test\$/package specs/" -e 's/(^|[^[:alnum:]_])cache\.New([(,])/\1cacheUnderTest\2/g' \
			"$upstream/pkg/$package/$file" >"$package/$file"
		if ! grep -q cacheUnderTest "$package/$file" || grep -qw 'cache\.New' "$package/$file"; then
			echo "pkg/$package/$file has no cache.New, or one that was not rewritten: update this script." >&2
			exit 1
		fi
	done
}
suite cache cache_test.go informer_cache_test.go
suites=(./cache)
if [[ $controller_runtime != v0.24.* ]]; then # That has no read-your-writes client.
	suite client consistency_envtest_test.go
	suites+=(./client)
fi

echo "== controller-runtime $controller_runtime on client-go $client_go"
go test -mod=mod -race -vet=off -count=1 -timeout=30m -v "${suites[@]}" -ginkgo.no-color "$@"
