package factory_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// streamNames are the namespaces that a request can have.
var streamNames = []string{"", "desert", "east", "west"}

// staleReplica is an API server whose cache has stopped at a version.
type staleReplica struct {
	cacti   []*gardenv1.Cactus
	version int
}

// answer returns nil unless the request is a list that accepts the replica's version. r may be nil.
func (r *staleReplica) answer(request apitest.Request) *http.Response {
	oldest, err := strconv.Atoi(request.Param("resourceVersion"))
	if r == nil || err != nil || oldest > r.version || (request.Verb() != apitest.List && request.Verb() != apitest.Metadata) {
		return nil
	}
	selector, err := labels.Parse(request.Param("labelSelector"))
	check(err)
	list := gardenv1.CactusList{
		TypeMeta: metav1.TypeMeta{APIVersion: gardenv1.SchemeGroupVersion.String(), Kind: "CactusList"},
		ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(r.version)},
	}
	for _, c := range r.cacti {
		if slices.Contains([]string{"", c.Namespace}, request.Namespace()) && selector.Matches(labels.Set(c.Labels)) {
			list.Items = append(list.Items, *c)
		}
	}
	body, err := json.Marshal(list)
	check(err)
	return apitest.Reply(http.StatusOK, "application/json", body)
}

// freezeReplica lets a replica answer, with what the server has now, every list that allows it.
func (w *world) freezeReplica(*rapid.T) {
	w.replica = &staleReplica{}
	w.replica.cacti, w.replica.version = w.server.Snapshot()
	w.answerRequests()
}

// latency is how long the lists, and the watches, of each namespace take to be answered.
type latency struct{ lists, watches map[string]time.Duration }

func (l latency) wait(request apitest.Request) error {
	delay := l.lists[request.Namespace()]
	if request.Verb() == apitest.Watch {
		delay = l.watches[request.Namespace()]
	}
	if delay == 0 {
		return nil
	}
	select {
	case <-time.After(delay):
		return nil
	case <-request.Context().Done():
		return request.Context().Err()
	}
}

// slowDown makes some requests late, and holds back the events of some watches.
func (w *world) slowDown(t *rapid.T) {
	w.latency = latency{map[string]time.Duration{}, map[string]time.Duration{}}
	var muted []string
	for _, namespace := range streamNames {
		switch rapid.SampledFrom([]string{"nothing", "lists", "watches", "events"}).Draw(t, "late in "+namespace) {
		case "lists":
			w.latency.lists[namespace] = time.Second
		case "watches":
			w.latency.watches[namespace], muted = 2*time.Second, append(muted, namespace)
		case "events":
			muted = append(muted, namespace)
		}
	}
	w.server.Mute(muted...)
	w.answerRequests()
}

// reloadBeside returns a step that reloads, writes and lets time pass, while what upset began goes on.
func (w *world) reloadBeside(upset ...func(*rapid.T)) func(*rapid.T) {
	return func(t *rapid.T) {
		<-w.reloaded
		for _, step := range slices.Concat(upset, []func(*rapid.T){w.reload, w.write, w.letTimePass}) {
			step(t)
		}
	}
}

func (w *world) letTimePass(t *rapid.T) {
	time.Sleep(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond)
}
