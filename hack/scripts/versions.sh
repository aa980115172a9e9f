#!/usr/bin/env bash
# Checks the checkout on newer minors of client-go than that of go.mod, which stays as it is.
# Usage: [ALL=1] versions.sh [CHECK:MINOR]..., as in: versions.sh tests:v0.37 consumer:v0.38
# PACKAGES and RUN narrow the tests, as the arguments and the -run of "go test" do.
set -euo pipefail
cd "$(dirname "$0")/../.."
source hack/scripts/minor.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOWORK=off

# Unless ALL is set, this leaves out the slow tests in which client-go has no part that others
# do not cover: random sequences, soaks, and schemecheck's runs of the go command.
check_tests() (
	use_minor "$1"
	cp go.mod "$work/$1.mod"
	cp go.sum "$work/$1.sum"
	# These flags stay out of GOFLAGS, where the go commands that tests run would find them.
	flags=(-modfile="$work/$1.mod" -mod=mod -tags="$tags")
	go get "${flags[0]}" k8s.io/{api,apimachinery,client-go,code-generator}@"$client_go" sigs.k8s.io/controller-runtime@"$controller_runtime"
	[[ $1 != "$newest" ]] || check_every_tag_is_set

	read -ra patterns <<<"${PACKAGES:-./...}"
	packages=$(go list "${flags[@]}" "${patterns[@]}")
	skip='^$'
	if [[ -z ${ALL:-} ]]; then
		packages=$(grep -vE '/(bench|cmd/schemecheck)$' <<<"$packages")
		skip='EndEqual|Random|Soak|AnyTimings'
	fi
	# shellcheck disable=SC2086 # One argument for each package.
	go test "${flags[@]}" -vet=off -timeout=30m -run="${RUN:-.}" -skip="$skip" $packages
)

# A test behind a version's tag that the newest minor does not set would run nowhere.
check_every_tag_is_set() {
	local tag
	for tag in $(git grep -h '^//go:build' -- '*_test.go' | grep -oE '(clientgo|controllerruntime)[0-9]+' | sort -u); do
		if [[ ,$tags, != *,$tag,* ]]; then
			echo "No run sets the build tag $tag: add it to hack/scripts/minor.sh." >&2
			exit 1
		fi
	done
}

check_consumer() {
	if [[ -n ${ALL:-} ]]; then
		MINOR=$1 hack/scripts/consumer.sh
	else
		MINOR=$1 hack/scripts/consumer.sh checkout+replace+manager zip
	fi
}

[[ $# -gt 0 ]] || set -- ${ALL:+"tests:$middle"} "consumer:$middle" "tests:$newest" "consumer:$newest"
for check; do
	if ! declare -F "check_${check%%:*}" >/dev/null; then
		echo "There is no check \"$check\": a check is tests:MINOR or consumer:MINOR." >&2
		exit 2
	fi
	echo "== $check (${SECONDS}s in)"
	"check_${check%%:*}" "${check#*:}"
done
echo "== passed in ${SECONDS}s"
