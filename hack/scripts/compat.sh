#!/usr/bin/env bash
# Checks that what was written for the released commit works with this checkout.
# Usage: compat.sh [api] [flags] [programs]
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
module=github.com/safeinformer/safeinformer
release=743a2ea16f5e5ca6b876a807eb345813e6bb4a46

if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "The released commit $release is not in this checkout's history. In a shallow clone, run: git fetch --unshallow" >&2
	exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOWORK=off

# extract DIR PATH...: the release, or some of it.
extract() { mkdir -p "$1" && git -C "$root" archive "$release" "${@:2}" | tar -x -C "$1"; }

check_api() (
	extract "$work/api"
	cd hack
	go test -vet=off -count=1 ./cmd/apicheck
	go run ./cmd/apicheck "$work/api" "$root"
)

# lacks COMMAND FLAG. A flag that needs a value takes the first --help for it.
lacks() { [[ $("$1" "$2" --help --help 2>&1) =~ "unknown "(shorthand )?flag|"flag provided but not defined" ]]; }

check_flags() (
	extract "$work/flags"
	sed -i.orig '/\.Hidden = /d' "$work/flags/generate/cmd/safe-informer-gen/main.go" # Hidden flags count too.
	go build -C "$work/flags" -o "$work/old/" ./generate/cmd/...
	go build -o "$work/new/" ./generate/cmd/...
	status=0
	for command in safe-informer-gen schemecheck; do
		flags=$("$work/old/$command" --help 2>&1 | grep -oE '^ +(-[a-z], )?--?[A-Za-z][A-Za-z_-]*' | tr , ' ') || true
		if [[ -z $flags ]] || ! lacks "$work/new/$command" --no-such-flag; then
			echo "$command: cannot tell which flags it has" >&2
			exit 1
		fi
		for flag in $flags; do
			if lacks "$work/new/$command" "$flag"; then
				echo "$command has lost its flag $flag" >&2
				status=1
			fi
		done
		echo "$command: checked $(wc -w <<<"$flags") flags"
	done
	exit $status
)

# These tests of the release pin results that were wrong. Today's forms of them are in ./factory.
#   - The check after a lost connection came before the watch, and held it up.
#   - A proxy's 502 was backed off from like the server's own error, which delayed recovery.
corrected='^TestASilentWatchIsResumed$|^TestNoReplyCausesAHotLoopOrADeletion$/^an_HTML_502$'

# The release's generated code, and the black-box tests that run it, move into the
# release's hack module, which then takes the library from this checkout.
check_programs() (
	extract "$work" hack
	extract "$work/hack" generate/example factory/kube factory/internal/apitest ':(glob)factory/*_test.go' docs/differences.md
	KUBEBUILDER_ASSETS=$(hack/scripts/kube-assets.sh)
	export KUBEBUILDER_ASSETS
	cd "$work/hack"
	find . -name '*.go' -exec sed -E -i.orig "s#$module/(generate/example|factory/kube|factory/internal/apitest)#$module/hack/\1#" {} +
	go mod edit -replace="$module=$root"
	cat "$root/go.sum" >>go.sum
	go build -mod=mod -race ./internal/{nfd/safe,crdinformers,gatewayinformers}/...
	go test -mod=mod -race -vet=off -skip "$corrected" ./factory ./factory/kube ./operator
)

[[ $# -gt 0 ]] || set -- api flags programs
for check; do
	if ! declare -F "check_$check" >/dev/null; then
		echo "There is no check \"$check\": the checks are api, flags and programs." >&2
		exit 2
	fi
	echo "== $check (${SECONDS}s in)"
	"check_$check"
done
echo "== passed in ${SECONDS}s"
