#!/usr/bin/env bash
# Runs every benchmark, prints each beside client-go's with benchstat, and draws
# docs/performance.svg. Arguments go to "go test", as in: bench.sh -count=10
set -euo pipefail
cd "$(dirname "$0")/../.."

benchstat=golang.org/x/perf/cmd/benchstat@v0.0.0-20260908200009-22c9c6c9d4da
results="$PWD/.tools/bench.txt"
flags=(-run='^$' -bench=. -count=6 -timeout=2h "$@")

mkdir -p .tools
go test "${flags[@]}" ./bench | tee "$results"
(cd hack && KUBEBUILDER_ASSETS="$(scripts/kube-assets.sh)" go test "${flags[@]}" ./bench) | tee -a "$results"

go run "$benchstat" -col /impl "$results"
chart="$(cd hack && go run ./cmd/chart <"$results")"
echo "$chart" >docs/performance.svg
