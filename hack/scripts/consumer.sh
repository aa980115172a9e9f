#!/usr/bin/env bash
# Builds a module outside the checkout by each install route: it installs the
# tools, generates, and syncs from a real API server.
# Usage: consumer.sh [checkout] [git] [zip]
# With CLIENT_GO and CLIENT_GO_TOOLCHAIN, the module is on that client-go, code-generator and Go.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
module=github.com/safeinformer/safeinformer

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
apiserver=$work/apiserver
go build -C hack -o "$apiserver" ./cmd/apiserver
[[ -z ${CLIENT_GO:-} ]] || export GOTOOLCHAIN=$CLIENT_GO_TOOLCHAIN

# The snapshots below must stay out of a developer's module cache, which only feeds this one.
# CI's cache is thrown away, and using it saves compiling every dependency again.
# The checkout route alone downloads no snapshot.
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
GOFLAGS="$(go env GOFLAGS) -modcacherw"
[[ ${CI:-} == true || $* == checkout ]] || export GOMODCACHE=$root/.tools/consumer
export GOPROXY GOFLAGS GOBIN=$work/bin GOWORK=off GIT_ALLOW_PROTOCOL=file

# A repository with the working tree as its one commit.
snapshot() { git --git-dir="$work/repository" -c user.name=consumer -c user.email=consumer@example.com "$@"; }
git init --quiet --bare --initial-branch=main "$work/repository"
snapshot --work-tree="$root" add --all
snapshot update-ref HEAD "$(snapshot commit-tree -m Snapshot "$(snapshot write-tree)")"

# Each route makes the module reachable, as docs/generating.md says, and requires it.
route_checkout() {
	go mod edit -require=$module@v0.0.0 -replace=$module="$root"
}

route_git() {
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repository.insteadOf" GIT_CONFIG_VALUE_0=https://$module
	export GOPRIVATE=$module
	go mod edit -require="$(go list -m -f '{{.Path}}@{{.Version}}' $module@main)"
}

route_zip() {
	local version dir=$work/proxy/$module/@v
	version=v0.1.0-g$(snapshot rev-parse --short 'HEAD^{tree}')
	mkdir -p "$dir"
	snapshot archive --prefix="$module@$version/" --output="$dir/$version.zip" HEAD -- ':!hack'
	snapshot show HEAD:go.mod >"$dir/$version.mod"
	echo "{\"Version\": \"$version\"}" >"$dir/$version.info"
	export GOPROXY=file://$work/proxy,$GOPROXY GONOSUMDB=$module
	go mod edit -require="$module@$version"
}

# The server runs until its standard input ends, which is when this shell does.
run_on_a_server() (
	mkdir "$1.server"
	mkfifo "$1.in" "$1.out"
	"$apiserver" "$1.server" <"$1.in" >"$1.out" 2>"$1.log" &
	exec 3>"$1.in"
	trap 'exec 3>&-; wait' EXIT
	"$1" <"$1.out" 3>&- || { tail "$1.log" >&2 && exit 1; }
)

# The module imports no package of ours that needs controller-runtime. Without the hash of its zip
# in a tidy go.sum, the go command does not build it, and has no reason to download it.
check_no_controller_runtime() {
	local unwanted=sigs.k8s.io/controller-runtime packages
	packages=$(go list -deps -test ./... tool)
	if grep "^$unwanted" <<<"$packages" || grep -E "^$unwanted [^/ ]+ " go.sum; then
		echo "A module that does not import $module/factory/controllerruntime needs $unwanted." >&2
		exit 1
	fi
}

consume() (
	cp -R hack/testdata/consumer "$work/$1"
	cd "$work/$1"
	mv main.go main.go.later # It imports what is yet to be generated.
	printf 'module example.com/app\n\ngo 1.26.0\n' >go.mod
	cp "$root/go.sum" .

	"route_$1"
	go mod edit -tool=$module/generate/cmd/{safe-informer-gen,schemecheck} -tool=k8s.io/code-generator/cmd/{deepcopy,client,lister}-gen
	[[ -z ${CLIENT_GO:-} ]] || go get k8s.io/{api,apimachinery,client-go,code-generator}@"$CLIENT_GO"
	go mod tidy
	go list -m $module k8s.io/{client-go,code-generator}
	go generate ./...
	if [[ $1 == zip ]]; then
		bash hack/update-codegen.sh # The other recipe, over the output of the first.
	fi

	mv main.go.later main.go
	go mod tidy
	check_no_controller_runtime
	go build -o "$work/$1.app" .
	[[ -n ${CLIENT_GO:-} ]] || go vet -vettool="$(go tool -n schemecheck)" ./...
	run_on_a_server "$work/$1.app"
)

[[ $# -gt 0 ]] || set -- checkout git zip
for route; do
	if ! declare -F "route_$route" >/dev/null; then
		echo "There is no route \"$route\": the routes are checkout, git and zip." >&2
		exit 2
	fi
	echo "== $route (${SECONDS}s in)"
	consume "$route"
done
echo "== passed in ${SECONDS}s"
