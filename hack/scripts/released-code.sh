#!/usr/bin/env bash
# Checks that code which the released generator wrote builds on this checkout's library.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
module=github.com/safeinformer/safeinformer
release=131bfaa0f451b213d21e597dff6296ea5ed34fa5

if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "The released commit $release is not in this checkout's history. In a shallow clone, run: git fetch --unshallow" >&2
	exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOWORK=off

# The code moves to a module of its own, as a user's is. With hack's requirements, its
# dependencies are already compiled.
git archive "$release" generate/example factory/kube hack/internal/{nfd,crdinformers,gatewayinformers} | tar -x -C "$work"
cp hack/go.{mod,sum} "$work"
cd "$work"
find . -name '*.go' -exec sed -E -i.orig "s#$module/(generate/example|factory/kube|hack/internal)#example.com/released/\1#" {} +
go mod edit -module=example.com/released -replace="$module=$root"
go build ./...
echo "The code of ${release:0:7} builds."
