# shellcheck shell=bash disable=SC2034 # The scripts that source this file read the variables.
# The supported minors of client-go, for scripts that run at the root of the checkout.

oldest=v0.36 middle=v0.37 newest=v0.38

# required DIR MODULE: the version in that directory's go.mod.
required() { GOWORK=off go list -C "$1" -m -f '{{.Version}}' "$2"; }

# use_minor MINOR: sets client_go and controller_runtime to the versions that are tested, and tags
# to the build tags of the tests that need them. It also selects the Go that the minor needs.
use_minor() {
	case $1 in
	"$oldest")
		client_go=$(required . k8s.io/client-go) controller_runtime=$(required . sigs.k8s.io/controller-runtime)
		tags=
		;;
	"$middle")
		client_go=$(required hack k8s.io/client-go) controller_runtime=$(required hack sigs.k8s.io/controller-runtime)
		tags=clientgo37,controllerruntime25
		;;
	"$newest")
		client_go=v0.38.0 controller_runtime=$(required hack sigs.k8s.io/controller-runtime)
		tags=clientgo37,clientgo38,controllerruntime25
		export GOTOOLCHAIN=go1.27.3
		;;
	*)
		echo "There is no minor \"$1\": the minors are $oldest, $middle and $newest." >&2
		exit 2
		;;
	esac
	if [[ $client_go != "$1".* ]]; then
		echo "A go.mod has moved from client-go $1 to $client_go: restore it, or update hack/scripts/minor.sh." >&2
		exit 1
	fi
}
