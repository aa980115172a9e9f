package differential

import (
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// The things that can happen to open watches.

func drop(w *world) { w.server.Disconnect() }

func endWith(frame []byte) func(*world) { return func(w *world) { w.server.EndWatches(frame) } }

var endQuietly = endWith([]byte{})

// restart drops them, and forgets the history from which they would resume.
func restart(w *world) {
	w.server.Disconnect()
	w.server.Compact()
}

func lasting(d time.Duration, f fault) []phase { return []phase{{f, d}} }

const outage = 15 * time.Second

func TestFaultsOfKubeAPIServer(t *testing.T) {
	backsOff := expectations{backsOff: true}
	for name, e := range map[string]episode{
		"dropped connections":    {nil, drop, expectations{recoverWithin: 2 * time.Second, sharedChecks: true}},
		"watches end":            {nil, endQuietly, expectations{}},
		"dropped, lists get 429": {lasting(outage, fault{lists: status(tooMany), streamedLists: status(tooMany)}), drop, expectations{}},
		"dropped, lists get 504": {lasting(outage, fault{lists: status(timedOut), streamedLists: status(timedOut)}), drop, expectations{}},
		"outage behind a proxy": {lasting(outage, everything(proxyError(http.StatusBadGateway))), drop,
			expectations{backsOff: true, recoverWithin: 3 * time.Second, sharedChecks: true, verifies: true}},
		"connections refused": {lasting(outage, everything(connectionRefused)), drop,
			expectations{backsOff: true, recoverWithin: 3 * time.Second, sharedChecks: true}},
		"restart":              {lasting(outage, everything(connectionRefused)), restart, backsOff},
		"410":                  {nil, endWith(apitest.ErrorEvent(gone)), backsOff},
		"410 with no kind":     {lasting(outage, fault{watches: frames("410 with no kind", goneWithNoKind)}), endWith(goneWithNoKind), backsOff},
		"one event, then 410":  {lasting(outage, fault{watches: oneEventThenGone, streamedLists: oneEventThenGone}), drop, backsOff},
		"429":                  {lasting(outage, everything(status(tooMany))), drop, backsOff},
		"429 with Retry-After": {lasting(8*time.Second, everything(status(comeBackSoon))), drop, expectations{allow: []allowance{noRetriesInARequest}}},
		"500":                  {lasting(outage, everything(status(internal))), drop, backsOff},
		"403":                  {lasting(outage, everything(status(forbidden))), drop, backsOff},
	} {
		for server, habits := range kubeAPIServers {
			atEachSize(t, name+"/"+server, func(t *testing.T, streams int) {
				compare(t, t, scenario{habits: habits, episodes: []episode{e}}, streams)
			})
		}
	}
}

func TestServersThatBendTheProtocol(t *testing.T) {
	var (
		noVersions = apitest.Habits{NoVersions: true}
		replays    = apitest.Habits{OpaqueVersions: true, ReplaysWatches: true, NoStreamedLists: true}
		polls      = expectations{backsOff: true, endless: true}
	)
	// An informer calls its transform for one object at a time, and client-go has one informer
	// for each namespace. So only one namespace's objects are slow.
	slowly := func(obj any) (any, error) {
		if strings.HasPrefix(obj.(metav1.Object).GetName(), "extra-") {
			time.Sleep(10 * time.Millisecond)
		}
		return obj, nil
	}
	for name, s := range map[string]scenario{
		"no versions, 503": {habits: noVersions, episodes: []episode{
			{lasting(500*time.Millisecond, fault{watches: status(unavailable)}), endQuietly, expectations{backsOff: true, allow: []allowance{noResumePoint}}},
		}},
		"no versions, error event": {habits: noVersions, episodes: []episode{
			{nil, endWith(apitest.ErrorEvent(internal)), expectations{backsOff: true}},
		}},
		"no versions, dropped": {habits: noVersions, episodes: []episode{{nil, drop, expectations{right: true, allow: []allowance{noResumePoint}}}}},
		"opaque versions":      {habits: apitest.Habits{OpaqueVersions: true}, episodes: []episode{{nil, drop, expectations{}}}},
		"replayed watches":     {habits: replays, episodes: []episode{{nil, drop, expectations{right: true, allow: []allowance{noResumePoint}}}}},
		"no watch":             {habits: apitest.Habits{NoWatch: true}, start: episode{expectations: polls}},
		"limit ignored": {habits: apitest.Habits{IgnoresLimit: true, NoStreamedLists: true}, extra: 600,
			episodes: []episode{{nil, drop, expectations{sharedChecks: true}}}},
		"held headers": {habits: apitest.Habits{HoldsHeaders: true, NoStreamedLists: true},
			episodes: []episode{{nil, drop, expectations{}}}},
		"slow transform, request timeout": {
			habits: apitest.Habits{IgnoresLimit: true, NoStreamedLists: true, RequestTimeout: 10 * time.Second},
			extra:  2000, transform: slowly,
			configure: configurations["no limiter"], // Chance would decide when the large namespace gets its token.
		},
		"outage at the start": {habits: newEtcd, start: episode{phases: lasting(outage, everything(proxyError(http.StatusBadGateway))),
			expectations: expectations{backsOff: true, recoverWithin: 3 * time.Second}}},
	} {
		atEachSize(t, name, func(t *testing.T, streams int) { compare(t, t, s, streams) })
	}
}
