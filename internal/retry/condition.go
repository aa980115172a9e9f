package retry

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// State is how the server has last answered a stream.
type State int

const (
	// Syncing means that it has had no list, and no failure.
	Syncing State = iota
	// Listed means that it has had a list, and that its next watch is not open yet.
	Listed
	// Watching means that a watch is open.
	Watching
	// Failing is an error that may pass.
	Failing
	// NotInstalled is a 404 for a list.
	NotInstalled
	// ClusterScoped means that a namespace was given for a resource that has none.
	ClusterScoped
	// Refused is a 400 or a 401, which asking again would not cure.
	Refused
	// Forbidden is a 403.
	Forbidden

	// Polling means that lists work and that watches fail. The states below say more about why.
	Polling
	// WatchRefused is Refused for watches alone.
	WatchRefused
	// WatchForbidden is Forbidden for watches alone.
	WatchForbidden
	// Unwatchable is a 405: nobody can watch the resource.
	Unwatchable
)

// Polls reports whether lists work and watches fail.
func (s State) Polls() bool { return s >= Polling }

// Condition says whether a stream has its answer from the server, and what that is.
type Condition struct {
	State State
	// Excused says that the state is a 404 or a 403 which counts as an answer. Nothing is to
	// wait for such a stream, and it is not unhealthy.
	Excused bool
	// Answered says that the stream has had a list, or is excused.
	Answered bool
}

// Condition decides whether a stream in some state has answered. listed says that it has ever had a list.
func (p Policy) Condition(s State, listed bool) Condition {
	return Condition{State: s, Excused: p.Excuses(s), Answered: listed || p.Excuses(s)}
}

// Excuses reports whether a state will do in place of a list and a watch.
func (p Policy) Excuses(s State) bool {
	return (p.Optional && s == NotInstalled) || (p.OptionalNamespace && (s == Forbidden || s == WatchForbidden))
}

// Accepts is Excuses for the error of a list.
func (p Policy) Accepts(err error) bool { return p.Excuses(StateAfter(err, false)) }

// StateAfter returns the state that an error means. listsWork says that it is the error of a
// watch that followed a successful list.
func StateAfter(err error, listsWork bool) State {
	either := func(all, watchesOnly State) State {
		if listsWork {
			return watchesOnly
		}
		return all
	}
	switch {
	case errors.Is(err, ErrClusterScoped):
		return ClusterScoped
	case apierrors.IsForbidden(err):
		return either(Forbidden, WatchForbidden)
	case apierrors.IsBadRequest(err), apierrors.IsUnauthorized(err):
		return either(Refused, WatchRefused)
	case apierrors.IsMethodNotSupported(err):
		return either(Failing, Unwatchable)
	case Classify(err) == Missing:
		return NotInstalled
	default:
		return either(Failing, Polling)
	}
}
