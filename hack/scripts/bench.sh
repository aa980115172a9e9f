#!/usr/bin/env bash
# Runs the benchmarks beside client-go's, and puts the figures into docs/performance.md, its chart and the README.
# Usage: [COUNT=3] [PODS="a.json b.json"] bench.sh [operator] [cache] [rest] [newer] [binary] [servers] [scale]. The last runs only if it is named.
# PODS names files of real Pods for the step operator. Without it, their rows keep their figures.
# Each step's output stays in .tools/bench, which benchstat can read.
set -euo pipefail
pods=()
for file in ${PODS:-}; do pods+=(-pods "$(realpath "$file")"); done
cd "$(dirname "$0")/../.."
newer=v0.38.0
newer_go=go1.27.3

results="$PWD/.tools/bench"
mkdir -p "$results"
unset GOGC GOMEMLIMIT
flags=(-run='^$' -count="${COUNT:-3}" -timeout=2h)

# One round of these handles thousands of objects, so it is a sample by itself.
long='^Benchmark(Cache|OwnConstructor|Reflector|FirstSync|Relist|RelistHeap)$'

step_operator() {
	go test "${flags[@]}" -bench='^Benchmark(Operator|OperatorHabits|OwnPods)$' -benchtime=1x ./bench ${pods[@]+"${pods[@]}"}
	go test "${flags[@]}" -bench='^BenchmarkOperatorList$' -benchtime=300ms ./bench
}

step_cache() { go test "${flags[@]}" -bench='^BenchmarkCache$' -benchtime=1x ./bench; }

step_rest() {
	go test "${flags[@]}" -bench="$long" -skip='^BenchmarkCache$' -benchtime=1x ./bench
	go test "${flags[@]}" -bench=. -skip="$long|^BenchmarkOperator" -benchtime=500ms ./bench
}

# The first sync again, with both sides built on a newer client-go. go.mod stays as it is.
step_newer() (
	export GOTOOLCHAIN=$newer_go GOWORK=off
	cp go.mod "$results/newer.mod" && cp go.sum "$results/newer.sum"
	go get -modfile="$results/newer.mod" k8s.io/{api,apimachinery,client-go,code-generator}@$newer
	go test -modfile="$results/newer.mod" -mod=mod -vet=off "${flags[@]}" -bench='^BenchmarkFirstSync$' -benchtime=1x ./bench |
		sed 's/^BenchmarkFirstSync/&Newer/'
)

step_binary() {
	for impl in client-go: safeinformer:safe; do
		go build -tags="${impl#*:}" -ldflags='-s -w' -o "$results/binary" ./bench/testdata/binary
		echo "BenchmarkBinary/impl=${impl%:*} 1 $(wc -c <"$results/binary") size-B/program"
	done
	rm "$results/binary"
}

step_servers() (
	cd hack
	KUBEBUILDER_ASSETS="$(scripts/kube-assets.sh)" go test "${flags[@]}" -bench=. -benchtime=500ms ./bench
)

# The limit is in kB. GOMEMLIMIT would do as a cap, but it changes the cost of garbage collection.
step_scale() (
	ulimit -d 12000000
	go test "${flags[@]}" -count=1 -bench='^BenchmarkScale$' -benchtime=1x ./bench -scale
	# This has a process of its own, as a first sync does. Memory that is already mapped favours client-go.
	go test "${flags[@]}" -bench='^BenchmarkUnsortedScale$' -benchtime=1x ./bench -scale
)

[[ $# -gt 0 ]] || set -- operator cache rest newer binary servers
outputs=()
for step; do
	if ! declare -F "step_$step" >/dev/null; then
		echo "There is no step \"$step\": the steps are operator, cache, rest, newer, binary, servers and scale." >&2
		exit 2
	fi
	echo "== $step (${SECONDS}s in)"
	"step_$step" | tee "$results/$step.txt"
	outputs+=("$results/$step.txt")
done
cat "${outputs[@]}" | (cd hack && go run ./cmd/chart ../docs/performance.md ../README.md)
echo "== done in ${SECONDS}s"
