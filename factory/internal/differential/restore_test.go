package differential

import (
	"net/http"
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestRestoresBehindEachKindOfError(t *testing.T) {
	const brief = 500 * time.Millisecond
	for name, e := range map[string]episode{
		"500":             {phases: lasting(brief, everything(status(internal))), breakWatches: drop},
		"503":             {phases: lasting(brief, everything(status(unavailable))), breakWatches: drop},
		"504":             {phases: lasting(brief, everything(status(timedOut))), breakWatches: drop},
		"401":             {phases: lasting(brief, everything(status(unauthorized))), breakWatches: drop},
		"403":             {phases: lasting(brief, everything(status(forbidden))), breakWatches: drop},
		"a proxy's 502":   {phases: lasting(outage, everything(proxyError(http.StatusBadGateway))), breakWatches: drop},
		"no route":        {phases: lasting(outage, everything(noRoute)), breakWatches: drop},
		"an empty stream": {phases: lasting(brief, fault{watches: frames("an empty stream", nil)}), breakWatches: drop},
		"a 500 event":     {breakWatches: endWith(apitest.ErrorEvent(internal))},
		"a 410 event":     {breakWatches: endWith(apitest.ErrorEvent(gone))},
	} {
		e.expectations = expectations{backsOff: true, right: true, allow: []allowance{verifiesFirst}}
		for server, habits := range kubeAPIServers {
			play := func(t *testing.T, streams int) {
				compare(t, t, scenario{habits: habits, restored: true, episodes: []episode{e}}, streams)
			}
			if name == "500" || name == "a proxy's 502" { // The others cost the same for each stream.
				atEachSize(t, name+"/"+server, play)
			} else {
				t.Run(name+"/"+server, func(t *testing.T) { play(t, 1) })
			}
		}
	}
}

// loseWrites shows the informers some writes, and restores the server to before them. Then the
// server passes their version, so that no comparison of versions can tell.
func (w *world) loseWrites() {
	restore := w.server.Backup()
	for _, namespace := range w.namespaces {
		w.put(namespace + "/lost")
	}
	sleep(time.Second)
	w.server.Allow(0)
	restore()
	for _, namespace := range w.namespaces {
		w.meter.note(w.meter.written, namespace+"/lost", 0)
		w.server.WriteElsewhere()
	}
}
