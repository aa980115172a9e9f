#!/usr/bin/env bash
# Regenerates all generated code. With --check, also fails if that changed anything.
set -euo pipefail
cd "$(dirname "$0")/.."

module=github.com/safeinformer/safeinformer

checksums() { find ../generate/example internal/{nfd,crdinformers,gatewayinformers} -type f -exec cksum {} + | sort -k 3; }
[[ "${1:-}" != --check ]] || before=$(checksums)

# generator NAME ARGUMENT...: runs one at the version that the current module requires.
generator() {
	local package=k8s.io/code-generator/cmd/$1
	[[ $1 != safe-informer-gen ]] || package=$module/generate/cmd/$1
	go run "$package" "${@:2}"
}

# clients DIR PACKAGE PLURALS INPUT...: a clientset and listers, from the stock generators.
clients() {
	local dir=$1 package=$2 plurals=$3 inputs
	shift 3
	inputs=$(IFS=,; echo "$*")
	rm -rf "$dir/clientset" "$dir/listers"
	generator client-gen --output-dir "$dir/clientset" --output-pkg "$package/clientset" \
		--clientset-name versioned --plural-exceptions "$plurals" --input-base "" --input "$inputs"
	generator lister-gen --output-dir "$dir/listers" --output-pkg "$package/listers" \
		--plural-exceptions "$plurals" "$@"
}

# informers GENERATOR DIR PACKAGE CLIENTS ARGUMENT...: the same command line for either generator.
informers() {
	local name=$1 dir=$2 package=$3 clients=$4
	shift 4
	generator "$name" --output-dir "$dir" --output-pkg "$package" \
		--versioned-clientset-package "$clients/clientset/versioned" --listers-package "$clients/listers" "$@"
}

example=$module/generate/example
apis=("$example/apis/garden/v1" "$example/apis/weather/v1")
( # The example is in the root module, so the oldest code-generator writes it.
	cd ..
	generator deepcopy-gen --output-file zz_generated.deepcopy.go "${apis[@]}"
	clients generate/example "$example" Cactus:Cacti "${apis[@]}"
	informers safe-informer-gen generate/example/informers "$example/informers" "$example" \
		--plural-exceptions Cactus:Cacti "${apis[@]}"
)

# The demo's API, which is in the module cache, with both kinds of informer.
nfd=$module/hack/internal/nfd
api=sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1
clients internal/nfd "$nfd" "" "$api"
rm -rf internal/nfd/stock
informers informer-gen internal/nfd/stock "$nfd/stock" "$nfd" --single-directory "$api"
informers safe-informer-gen internal/nfd/safe "$nfd/safe" "$nfd" --single-directory "$api"

# A kind that both servers send as protobuf, with a clientset that is not ours.
extensions=k8s.io/apiextensions-apiserver/pkg
generator safe-informer-gen --output-dir internal/crdinformers --output-pkg "$module/hack/internal/crdinformers" \
	--versioned-clientset-package "$extensions/client/clientset/clientset" --listers-package "$extensions/client/listers" \
	--single-directory "$extensions/apis/apiextensions/v1"

# A factory that keeps the types of a third party's tree.
generator safe-informer-gen --output-dir internal/gatewayinformers \
	--informers-package sigs.k8s.io/gateway-api/pkg/client/informers/externalversions

if [[ "${1:-}" == --check ]] && ! diff <(echo "$before") <(checksums); then
	echo 'Generated code was out of date. It has been regenerated: commit the result.' >&2
	exit 1
fi
