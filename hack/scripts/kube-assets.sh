#!/usr/bin/env bash
# Prints the directory that holds kube-apiserver and etcd, installing them under
# .tools if need be. Fails, saying how to get them, if it cannot.
#
# Usage: kube-assets.sh [KUBERNETES [ETCD]]. Either version may be empty, and one that
# is given outranks KUBEBUILDER_ASSETS.
set -euo pipefail

etcd=3.4.16
built_etcd=3.7.0 # A tool in hack/go.mod.

if [[ $# -gt 2 || ! "${1:-}" =~ ^([0-9]+\.[0-9]+\.[0-9]+)?$ || ! "${2:-}" =~ ^("$etcd"|"$built_etcd")?$ ]]; then
	echo "usage: kube-assets.sh [KUBERNETES [ETCD]], with a Kubernetes such as 1.34.3, and etcd $etcd or $built_etcd; got: $*" >&2
	exit 2
fi
kubernetes=${1:-1.34.3}
root=$(cd "$(dirname "$0")/../.." && pwd)
tools=$root/.tools
prefix="$tools/kubernetes-$kubernetes"

offer() {
	if [[ -x "$1/kube-apiserver" && -x "$1/etcd" ]]; then
		(cd "$1" && pwd)
		exit 0
	fi
}

if [[ "${2:-}" == "$built_etcd" ]]; then
	apiserver=$("$root/hack/scripts/kube-assets.sh" "${1:-}")/kube-apiserver
	dir=$prefix-etcd-$built_etcd
	go build -C "$root/hack" -o "$dir/etcd" go.etcd.io/etcd/server/v3
	go build -C "$root/hack" -o "$dir/" go.etcd.io/etcd/{etcdctl,etcdutl}/v3
	if [[ $("$dir/etcd" --version) != "etcd Version: $built_etcd"$'\n'* ]]; then
		echo "hack/go.mod no longer has etcd $built_etcd: update this script, the Makefile and the docs" >&2
		exit 1
	fi
	[[ $apiserver -ef $dir/kube-apiserver ]] || ln -sf "$apiserver" "$dir"
	offer "$dir"
fi

if [[ -z "${1:-}${2:-}" && -n "${KUBEBUILDER_ASSETS:-}" ]]; then
	offer "$KUBEBUILDER_ASSETS"
	echo "KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS lacks kube-apiserver or etcd; looking further" >&2
fi
offer "$prefix/bin"

if command -v micromamba >/dev/null; then
	echo "Installing kube-apiserver $kubernetes and etcd $etcd with micromamba" >&2
	if micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
		"kubernetes-server=$kubernetes" "etcd=$etcd" >&2; then
		offer "$prefix/bin"
	fi
fi
if [[ -z "${2:-}" ]] && command -v setup-envtest >/dev/null; then # It brings an etcd of its own choosing.
	if found=$(setup-envtest use "${kubernetes%.*}.x" --bin-dir "$tools/envtest" --print path); then
		offer "$found"
	fi
fi

echo "kube-apiserver and etcd were not found: install micromamba or setup-envtest, or set KUBEBUILDER_ASSETS to a directory that holds both" >&2
exit 1
