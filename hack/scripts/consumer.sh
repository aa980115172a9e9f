#!/usr/bin/env bash
# Installs safeinformer in a module outside the checkout, as docs/generating.md says. The module
# generates, builds and syncs from a real API server, and none of its requirements may move.
# Usage: [MINOR=v0.37] consumer.sh [ROUTE[+FEATURE]...]...
# The routes are checkout, git and zip. The features say what the module does:
#   replace    pins the Kubernetes libraries with replace
#   workspace  is part of a go.work
#   vendor     has a vendor directory
#   script     generates with kube_codegen.sh too
#   manager    uses controller-runtime
set -euo pipefail
cd "$(dirname "$0")/../.."
source hack/scripts/minor.sh
root=$PWD
module=github.com/safeinformer/safeinformer

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
apiserver=$work/apiserver
go build -C hack -o "$apiserver" ./cmd/apiserver
use_minor "${MINOR:-$oldest}"

# The snapshots below must stay out of a developer's module cache, which only feeds this one.
# CI's cache is thrown away, and using it saves compiling every dependency again.
# The checkout route alone downloads no snapshot.
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
GOFLAGS="$(go env GOFLAGS) -modcacherw"
[[ ${CI:-} == true || ($# -eq 1 && $1 == checkout*) ]] || export GOMODCACHE=$root/.tools/consumer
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
	go mod edit -require="$(go list -mod=readonly -m -f '{{.Path}}@{{.Version}}' $module@main)"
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

# has FEATURE: whether the current case has it.
has() { [[ +$case+ == *+$1+* ]]; }

# start_program: a module on client-go's own tools and informers, which has never heard of us.
start_program() {
	local name
	mv main.go main.go.later # It imports what is yet to be generated.
	printf 'module example.com/app\n\ngo 1.26.0\n' >go.mod
	cat "$root/go.sum" "$root/hack/go.sum" >go.sum
	go get k8s.io/{api,apimachinery,client-go}@"$client_go"
	go get k8s.io/code-generator@"$(go list -m -f '{{(or .Replace .).Version}}' k8s.io/client-go)"
	if has manager; then go get sigs.k8s.io/controller-runtime@"$controller_runtime"; else rm -r operator; fi
	if has replace; then
		for name in k8s.io/{api,apimachinery,client-go,code-generator}; do
			go mod edit -replace="$name=$name@$client_go"
		done
	fi
	if has workspace; then
		mkdir sibling
		printf 'module example.com/sibling\n\ngo 1.26.0\n' >sibling/go.mod
		unset GOWORK
		go work init . ./sibling
	fi
	go mod edit -tool=k8s.io/code-generator/cmd/{deepcopy,client,lister}-gen
	tidy
}

tidy() {
	go mod tidy
	if has vendor && has workspace; then go work vendor; elif has vendor; then go mod vendor; fi
}

# pins: each requirement in go.mod, and each replacement, with its version.
pins() { sed -nE 's/^(require|replace)?[[:space:]]*([^ ]+\.[^ ]+ (=> [^ ]+ )?v[^ ]+).*/\2/p' go.mod | sort; }

check_pins() {
	local moved
	moved=$(comm -23 <(echo "$1") <(pins))
	if [[ -n $moved || $1 != *"k8s.io/client-go $client_go"* ]]; then
		printf 'The module is not on client-go %s, or installing has moved these of its requirements:\n%s\n' "$client_go" "$moved" >&2
		exit 1
	fi
}

# adopt FILE OLD NEW PACKAGE: changes a constructor to that of one of our packages.
adopt() {
	sed -i.orig -e "s#return $2(#return $3(#" -e "s#^import (#& \"$module/$4\"#" "$1"
	rm "$1.orig"
}

consume() (
	case=$1
	cp -R hack/testdata/consumer "$work/$case"
	cd "$work/$case"
	start_program
	before=$(pins)

	"route_${case%%+*}"
	go mod edit -tool=$module/generate/cmd/{safe-informer-gen,schemecheck}
	tidy
	go generate ./...
	if has script; then
		bash hack/update-codegen.sh # The other recipe, over the output of the first.
	fi

	mv main.go.later main.go
	adopt builtin/builtin.go informers.NewSharedInformerFactory kube.NewSharedInformerFactory factory/kube
	if has manager; then adopt operator/operator.go manager.New controllerruntime.NewManager factory/controllerruntime; fi
	tidy
	check_pins "$before"
	has manager || check_no_controller_runtime
	# Nothing in vendor/ is in the build cache, so that case compiles only what it runs.
	has vendor || go build ./builtin
	if has manager; then go build ./operator; fi
	go build -o "$work/$case.app" .
	[[ $case != checkout ]] || go vet -vettool="$(go tool -n schemecheck)" ./...
	run_on_a_server "$work/$case.app"
)

[[ $# -gt 0 ]] || set -- checkout git+replace+workspace+manager zip+vendor+script
for case; do
	if [[ ! $case =~ ^(checkout|git|zip)(\+(replace|workspace|vendor|script|manager))*$ ]]; then
		echo "There is no case \"$case\": see the top of $0." >&2
		exit 2
	fi
	echo "== $case on client-go $client_go (${SECONDS}s in)"
	consume "$case"
done
echo "== passed in ${SECONDS}s"
