#!/usr/bin/env bash
# Prints the directory that holds kube-apiserver and etcd, installing them under
# .tools if need be. Fails, saying how to get them, if it cannot.
#
# Usage: kube-assets.sh [VERSION]. A version of Kubernetes outranks KUBEBUILDER_ASSETS.
set -euo pipefail

if [[ $# -gt 1 || ! "${1:-}" =~ ^([0-9]+\.[0-9]+\.[0-9]+)?$ ]]; then
	echo "usage: kube-assets.sh [VERSION], with a version such as 1.34.3; got: $*" >&2
	exit 2
fi
kubernetes=${1:-1.34.3}
etcd=3.4.16
tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
prefix="$tools/kubernetes-$kubernetes"

offer() {
	if [[ -x "$1/kube-apiserver" && -x "$1/etcd" ]]; then
		(cd "$1" && pwd)
		exit 0
	fi
}

if [[ -z "${1:-}" && -n "${KUBEBUILDER_ASSETS:-}" ]]; then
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
if command -v setup-envtest >/dev/null; then
	if found=$(setup-envtest use "${kubernetes%.*}.x" --bin-dir "$tools/envtest" --print path); then
		offer "$found"
	fi
fi

echo "kube-apiserver and etcd were not found: install micromamba or setup-envtest, or set KUBEBUILDER_ASSETS to a directory that holds both" >&2
exit 1
