#!/usr/bin/env bash
# Checks the checkout on other versions of client-go than that of go.mod, which stays as it is.
# Usage: versions.sh [tests] [consumer] [older]. The last runs only if it is named.
set -euo pipefail
cd "$(dirname "$0")/../.."
newer=v0.38.0
newer_go=go1.27.3
older=v0.36.6

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOWORK=off

# The flag that it prints stays out of GOFLAGS, where the go commands that tests run would find it.
modfile() { cp go.mod "$work/$1.mod" && cp go.sum "$work/$1.sum" && echo "-modfile=$work/$1.mod"; }

# Unless ALL is set, this leaves out the slow tests in which client-go has no part that others
# do not cover: random sequences, soaks, and schemecheck's runs of the go command.
check_tests() (
	export GOTOOLCHAIN=$newer_go
	flag=$(modfile newer)
	go get "$flag" k8s.io/{api,apimachinery,client-go,code-generator}@$newer sigs.k8s.io/controller-runtime@v0.25.3
	packages=$(go list "$flag" -mod=mod ./...)
	skip='^$'
	if [[ -z ${ALL:-} ]]; then
		packages=$(grep -vE '/(bench|cmd/schemecheck)$' <<<"$packages")
		skip='EndEqual|Random|Soak|AnyTimings'
	fi
	# shellcheck disable=SC2086 # One argument for each package.
	go test "$flag" -mod=mod -tags=clientgo37,clientgo38,controllerruntime25 -vet=off -timeout=30m -skip="$skip" $packages
)

check_consumer() { CLIENT_GO=$newer CLIENT_GO_TOOLCHAIN=$newer_go hack/scripts/consumer.sh checkout; }

# factory/kube, controller-runtime and what code-generator v0.37 writes all name things that came with v0.37.
check_older() (
	flag=$(modfile older)
	for name in api apimachinery client-go; do
		go mod edit "$flag" -replace="k8s.io/$name=k8s.io/$name@$older"
	done
	packages=$(go list ./... | grep -vE '/(factory/(kube|controllerruntime)|generate/example|internal/(apitest|oldclientset))(/|$)')
	# shellcheck disable=SC2086 # One argument for each package.
	go build "$flag" -mod=mod $packages
	go test "$flag" -mod=mod -vet=off -timeout=30m ./scheme/validation.go ./scheme/validation_test.go
)

[[ $# -gt 0 ]] || set -- tests consumer
for check; do
	if ! declare -F "check_$check" >/dev/null; then
		echo "There is no check \"$check\": the checks are tests, consumer and older." >&2
		exit 2
	fi
	echo "== $check (${SECONDS}s in)"
	"check_$check"
done
echo "== passed in ${SECONDS}s"
