//go:build unix

package faults

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

var (
	seed     = flag.Uint64("seed", 1, "picks the faults of TestSoak, and how long each lasts")
	duration = flag.Duration("duration", 10*time.Minute, "how long TestSoak runs")
)

// TestSoak puts the same informers through one random fault after another.
func TestSoak(t *testing.T) {
	if !soak {
		t.Skip("set SOAK=1")
	}
	anywhere := []fault{refused, reset, blackHole, cut, badGateway, tooManyRequests, unavailable, paused, uninstalled}
	g := &together{t: t}
	g.run("embedded", func(t *testing.T) { testSoak(t, embeddedSite(t), cacti, anywhere) })
	g.run("kube", func(t *testing.T) {
		testSoak(t, kubeSite(t), configMaps, slices.Concat(anywhere, []fault{forbidden, watchForbidden, killed, restored}))
	})
	g.Wait()
}

func testSoak(t *testing.T, s *site, other kind, faults []fault) {
	s.install(t, forecasts)
	var rigs []*rig
	for _, protocol := range []proxy.Protocol{proxy.HTTP1, proxy.HTTP2} {
		for _, k := range []kind{forecasts, other} {
			// The proxy answers pings for a paused server, so only a timeout notices that.
			setup := alert(setup{kind: k, brisk: true, watchTimeout: 8 * time.Second}, protocol)
			rigs = append(rigs, newRig(t, s, setup).warm())
		}
	}
	random, tally, total := rand.New(rand.NewPCG(*seed, 0)), map[string]int{}, 0
	for start := time.Now(); time.Since(start) < *duration && !t.Failed(); total++ {
		f, hold := faults[random.IntN(len(faults))], time.Duration(random.Int64N(int64(8*time.Second)))
		struck := rigs
		if f.name == uninstalled.name {
			struck = slices.DeleteFunc(slices.Clone(rigs), func(r *rig) bool { return r.kind.name != forecasts.name })
		}
		endure(f, hold, struck...)
		tally[f.name]++
	}
	requests, writes := 0, 0
	for _, r := range rigs {
		requests, writes = requests+len(r.tap.since(time.Time{})), writes+r.writes
	}
	t.Logf("seed %d: %d informers made %d requests through %d writes and %d faults: %v", *seed, len(rigs), requests, writes, total, tally)
}

// TestDefaultDeadlines meets a black hole with nothing shortened, and reports how
// long the status took to name it.
func TestDefaultDeadlines(t *testing.T) {
	if !soak {
		t.Skip("set SOAK=1")
	}
	t.Parallel()
	s := embeddedSite(t)
	g := &together{t: t}
	run := func(name string, protocol proxy.Protocol, bookmarked bool) {
		g.run(name, func(t *testing.T) {
			r := newRig(t, s, setup{kind: cacti, protocol: protocol, patience: 12 * time.Minute}).warm()
			if bookmarked {
				r.awaitBookmark()
			}
			endure(blackHole, 0, r)
		})
	}
	run("HTTP 2", proxy.HTTP2, false)
	run("HTTP 1.1 after a bookmark", proxy.HTTP1, true)
	run("HTTP 1.1", proxy.HTTP1, false)
	g.Wait()
}

// awaitBookmark waits until the version has moved on with no change to the rig's objects.
func (r *rig) awaitBookmark() {
	before := r.status().Version
	newRig(r.T, r.site, setup{kind: r.kind}).change()
	r.eventually(func() error {
		if r.status().Version == before {
			return errors.New("no bookmark has come")
		}
		return nil
	})
}
