#!/usr/bin/env bash
# Prints the path of the pinned golangci-lint, installing it under .tools if need be.
set -euo pipefail

version=2.12.2
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/golangci-lint-$version"
binary="$prefix/bin/golangci-lint"

# A built one saves minutes of compiling.
if [[ ! -x "$binary" ]] && command -v micromamba >/dev/null; then
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
		"golangci-lint=$version" >&2 || echo "micromamba failed; building golangci-lint instead" >&2
fi
if [[ ! -x "$binary" ]]; then
	GOBIN="$prefix/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version" >&2
fi
echo "$binary"
