//go:build unix

package faults

import (
	"fmt"
	"maps"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// symptoms are what a client meets, each of which has its own back-off.
type symptoms int

const (
	silence symptoms = 1 << iota
	errorReplies
)

// fault is something that goes wrong for a while.
type fault struct {
	name string
	// strike begins it, for rigs of one site.
	strike func(rigs []*rig) (heal func())
	// state and says, a pattern for the error, are what the status must come to show.
	state factory.State
	says  string
	meets symptoms
	// noWrites says that the administrator is struck too.
	noWrites bool
}

// endure puts rigs through a fault for at least hold, with changes during and after
// it. A rig that has not started meets it at its first list.
func endure(f fault, hold time.Duration, rigs ...*rig) {
	start := time.Now()
	heal := f.strike(rigs)
	for _, r := range rigs {
		if !f.noWrites {
			r.change()
		}
	}
	for _, r := range rigs {
		cold := !r.started
		r.start()
		r.eventually(func() error { return r.shows(f.state, false, f.says) })
		if cold && f.state != factory.Polling {
			r.eventually(func() error { return r.syncWaitSays(f.says) })
		}
		if f.state == factory.Polling {
			want := r.onServer()
			r.eventually(func() error { return r.holds(want) })
		}
		r.Logf("%s, after %v: %s", f.name, time.Since(start).Round(100*time.Millisecond), r.status().LastError)
	}
	time.Sleep(hold - time.Since(start))
	heal()
	for _, r := range rigs {
		r.awaitServed()
		r.change()
	}
	for _, r := range rigs {
		r.awaitHealth()
		r.checkPace(start, f)
	}
}

// each makes a strike of what is done to one rig.
func each(strike func(*rig) (heal func())) func([]*rig) func() {
	return func(rigs []*rig) func() {
		var heals []func()
		for _, r := range rigs {
			heals = append(heals, strike(r))
		}
		return func() {
			for _, heal := range heals {
				heal()
			}
		}
	}
}

func replying(handler http.Handler) func([]*rig) func() {
	return each(func(r *rig) func() {
		defer r.proxy.Disconnect()
		return r.proxy.Reply(proxy.All, handler)
	})
}

func revoking(verbs ...string) func([]*rig) func() {
	return each(func(r *rig) func() {
		r.revoke(verbs...)
		return func() { r.grant(verbs...) }
	})
}

// unanswered matches the ways in which a silence is noticed.
const unanswered = "connection lost|did not answer|past its timeout|went silent|handshake timeout"

// The faults of the network.
var (
	refused = fault{name: "refused", state: factory.Retrying, says: "connection refused", meets: silence,
		strike: each(func(r *rig) func() { return r.proxy.Refuse() })}

	reset = fault{name: "reset", state: factory.Retrying, says: "connection reset|broken pipe|EOF", meets: silence,
		strike: each(func(r *rig) func() { return r.proxy.Reset() })}

	// The connections that a black hole caught never come back.
	blackHole = fault{name: "black hole", state: factory.Retrying, says: unanswered, meets: silence,
		strike: each(func(r *rig) func() {
			off := r.proxy.BlackHole()
			return func() {
				r.proxy.Strand()
				off()
			}
		})}

	cut = fault{name: "cut mid-event", state: factory.Retrying, says: "connection lost|broke off", meets: silence | errorReplies,
		strike: each(func(r *rig) func() { return r.proxy.Cut(proxy.All, 50) })}

	// Some error pages echo the request.
	badGateway = fault{name: "HTML 502", state: factory.Retrying, says: "502 Bad Gateway", meets: errorReplies,
		strike: replying(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			proxy.BadGateway().ServeHTTP(w, request)
			_, _ = fmt.Fprint(w, request.Header.Get("Authorization")) // The client has gone.
		}))}

	tooManyRequests = fault{name: "429", state: factory.Retrying, says: "(?i)too many requests", meets: errorReplies,
		strike: replying(proxy.TooManyRequests(2))}

	// A server that is starting answers so.
	unavailable = fault{name: "503", state: factory.Retrying, says: "unable to handle the request", meets: errorReplies,
		strike: replying(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusServiceUnavailable)
		}))}
)

// The faults of kube-apiserver's permissions.
var (
	forbidden = fault{name: "permission revoked", state: factory.Retrying, meets: errorReplies, strike: revoking("list", "watch"),
		says: `is forbidden.*grant the verbs "list" and "watch" on resource "\w+" in API group "[\w.]*" in namespace "rig-\d+"`}

	watchForbidden = fault{name: "watch revoked", state: factory.Polling, says: "failed to watch.*is forbidden", meets: errorReplies,
		strike: revoking("watch")}
)

// The faults of the server itself, which strike all of its clients.
var (
	paused = fault{name: "paused", state: factory.Retrying, says: unanswered, meets: silence, noWrites: true,
		strike: func(rigs []*rig) func() {
			r := rigs[0]
			must(r.T, r.site.Pause())
			return func() { must(r.T, r.site.Resume()) }
		}}

	killed = fault{name: "killed", state: factory.Retrying, says: "connection refused|502 Bad Gateway", meets: silence | errorReplies, noWrites: true,
		strike: func(rigs []*rig) func() {
			r := rigs[0]
			must(r.T, r.site.Kill())
			return func() { must(r.T, r.site.Restart(r.Context())) }
		}}

	restored = fault{name: "etcd restored", state: factory.Retrying, says: killed.says, meets: silence | errorReplies, noWrites: true,
		strike: restoring}

	uninstalled = fault{name: "CRD deleted", state: factory.NotInstalled, says: "its CRD may be missing", meets: errorReplies, noWrites: true,
		strike: func(rigs []*rig) func() {
			for _, r := range rigs {
				r.ledger.editLive(func(live map[types.UID]bool) { clear(live) })
			}
			r := rigs[0]
			r.site.uninstall(r.T, r.kind)
			return func() { r.site.install(r.T, r.kind) }
		}}
)

// lead is how many writes a restore loses. The server must stay behind its clients,
// through its own writes as it starts and those of the test.
const lead = 40

// restoring takes a snapshot, lets the rigs see changes, and kills the server. To
// heal is to start it on the snapshot.
func restoring(rigs []*rig) (heal func()) {
	first := rigs[0]
	snapshot, err := first.site.Snapshot(first.Context())
	must(first.T, err)
	for range lead {
		first.update("updated")
	}
	var saved []map[types.UID]bool
	for _, r := range rigs {
		r.ledger.editLive(func(live map[types.UID]bool) { saved = append(saved, maps.Clone(live)) })
		r.change()
		r.awaitHealth()
	}
	must(first.T, first.site.Kill())
	return func() {
		for n, r := range rigs {
			r.ledger.editLive(func(live map[types.UID]bool) {
				clear(live)
				maps.Copy(live, saved[n])
			})
		}
		must(first.T, first.site.Restore(first.Context(), snapshot))
	}
}
