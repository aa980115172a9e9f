package shapes

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// shape is an operator, and what is particular to its trial.
type shape struct {
	setUp func(ctx context.Context, mgr manager.Manager, namespace string) error
	// ownInformers sets the cache's NewInformer, unchanging leaves the objects as they are between
	// terms, and rotates adds a rotation of the credential to the faults.
	ownInformers, unchanging, rotates bool

	// asLeader checks a term that began after since, and asStandby a former leader while a rival leads.
	asLeader  func(tr *trial, since time.Time)
	asStandby func(*trial)
	// asRival does the rival's work.
	asRival func(*trial)
}

var shapes = map[string]shape{
	"crossplane": {setUp: setUpCrossplane, asLeader: awaitPulses},
	"kueue":      {setUp: setUpKueue, asLeader: awaitPulses},
	"allocator":  {setUp: setUpAllocator, asLeader: expectDistinctAddresses, asRival: allocateAsRival},
	"keda":       {setUp: setUpKEDA, asLeader: awaitPulses},
	"unchanging": {setUp: setUpPlain, unchanging: true},
	"informer":   {setUp: setUpPlain, ownInformers: true},
	"credential": {setUp: setUpPlain, rotates: true},
	"server":     {setUp: setUpServer, asStandby: expectServerWrites},
	"metrics":    {setUp: setUpBusy, asLeader: awaitAlarm, asStandby: expectNoAlarm},
}

func TestShapes(t *testing.T) {
	t.Parallel()
	must(t, startAPI())
	// Trials mostly wait, so they all run at once, whatever -parallel says.
	var running sync.WaitGroup
	for name := range shapes {
		running.Go(func() { t.Run(name, func(t *testing.T) { compareWays(t, name) }) })
	}
	running.Wait()
}

func compareWays(t *testing.T, name string) {
	var stock, ours, rounds *outcome // Each is nil if its trial was left out, or did not end.
	var running sync.WaitGroup
	for w, result := range map[way]**outcome{onStock: &stock, byDefault: &ours, inRounds: &rounds} {
		running.Go(func() {
			t.Run(string(w), func(t *testing.T) {
				*result = new(runTrial(t, name, w))
				t.Logf("%+v", **result)
			})
		})
	}
	running.Wait()

	// A starved process may lose its lease more often than the three faults make it.
	for _, o := range []*outcome{stock, ours} {
		if o != nil && o.lostLeases < 3 {
			t.Errorf("outside rounds each lost lease must end the process, but got %+v", *o)
		}
	}
	if stock != nil && ours != nil && (ours.otherExits > stock.otherExits || ours.besideRival > stock.besideRival || ours.staleReads > stock.staleReads) {
		t.Errorf("with one line changed got %+v, which is worse than stock's %+v", *ours, *stock)
	}
	var want outcome
	if shapes[name].rotates {
		want.lostLeases = 1 // Only a restart loads the new credential.
	}
	if rounds != nil && *rounds != want {
		t.Errorf("in rounds got %+v, want %+v", *rounds, want)
	}
}

func awaitPulses(tr *trial, since time.Time) {
	for _, name := range objects {
		tr.eventually("there is a write for "+name, func() bool {
			return slices.ContainsFunc(tr.pod.since(since, pulsed), func(e event) bool { return e.Name == name })
		})
	}
}

// allocateAsRival takes an address, and leaves an object without one for the next leader.
func allocateAsRival(tr *trial) {
	owners, err := addresses(tr.Context(), tr.direct, tr.namespace)
	must(tr, err)
	tr.create(&corev1.ConfigMap{ObjectMeta: tr.named("served"), Data: map[string]string{"address": allocate(owners, "served")}})
	tr.create(&corev1.ConfigMap{ObjectMeta: tr.named("waiting")})
}

func expectDistinctAddresses(tr *trial, _ time.Time) {
	var owners map[string]string
	tr.eventually("each object has an address", func() bool {
		var err error
		owners, err = addresses(tr.Context(), tr.direct, tr.namespace)
		must(tr, err)
		return owners[""] == ""
	})
	var list corev1.ConfigMapList
	if must(tr, tr.direct.List(tr.Context(), &list, client.InNamespace(tr.namespace))); len(owners) != len(list.Items) {
		tr.Errorf("%d objects share the addresses %v", len(list.Items), owners)
	}
}

func expectServerWrites(tr *trial) {
	caller := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	tr.eventually("the standby's server answers", func() bool {
		response, err := caller.Post("http://"+tr.pod.last(listening).Value, "text/plain", nil)
		if err != nil {
			return false
		}
		body, err := io.ReadAll(response.Body)
		if must(tr, errors.Join(err, response.Body.Close())); response.StatusCode != http.StatusOK {
			tr.Errorf("the standby's server could not write: %s", body)
		}
		return true
	})
}

// awaitAlarm shows that the metrics that expectNoAlarm reads do move.
func awaitAlarm(tr *trial, since time.Time) {
	tr.eventually("the metrics show the long reconciles", func() bool {
		e := tr.pod.last(scraped)
		return e.At.After(since) && strings.Contains(e.Value, "workqueue_longest_running_processor_seconds")
	})
}

func expectNoAlarm(tr *trial) {
	now := time.Now()
	tr.eventually("the standby is scraped", func() bool { return tr.pod.last(scraped).At.After(now) })
	if alarms := tr.pod.last(scraped).Value; alarms != "" {
		tr.Errorf("a healthy standby has these above zero: %s", alarms)
	}
}
