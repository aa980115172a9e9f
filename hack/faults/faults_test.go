//go:build unix

package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// hold is the least time that a fault lasts.
func hold() time.Duration {
	if soak {
		return 15 * time.Second
	}
	return 3 * time.Second
}

// usual returns a setup with the default back-off under SOAK, and otherwise a short one.
func usual(k kind) setup { return setup{kind: k, brisk: !soak} }

// alert returns s, changed to notice a silence within seconds.
func alert(s setup, protocol proxy.Protocol) setup {
	s.protocol, s.pings = protocol, protocol == proxy.HTTP2
	if !s.pings {
		s.watchTimeout = 3 * time.Second
	}
	return s
}

func TestEmbedded(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	streamed, paged := usual(cacti), usual(cacti)
	paged.paged = true

	g := &together{t: t}
	g.run("streamed", func(t *testing.T) { testBasics(t, s, streamed) })
	g.run("paged", func(t *testing.T) { testBasics(t, s, paged) })
	g.run("stalled list", func(t *testing.T) { testStalledList(t, s) })
	g.run("long outage", func(t *testing.T) { testLongOutage(t, s) })
	g.run("CRD", func(t *testing.T) { testCRD(t, s) })
	g.run("undecodable", func(t *testing.T) { testUndecodable(t, s) })
	g.Wait()
}

func TestKube(t *testing.T) {
	t.Parallel()
	s := kubeSite(t)

	g := &together{t: t}
	g.run("basics", func(t *testing.T) { testBasics(t, s, usual(configMaps), forbidden, watchForbidden) })
	g.run("CRD", func(t *testing.T) { testCRD(t, s) })
	g.run("undecodable", func(t *testing.T) { testUndecodable(t, s) })
	if s.streams {
		g.run("bookmark", func(t *testing.T) { testBookmark(t, s) })
	}
	g.Wait()

	// These disturb the server itself.
	t.Run(paused.name, func(t *testing.T) {
		direct := alert(usual(cacti), proxy.HTTP2)
		direct.direct = true
		endure(paused, hold(), newRig(t, s, direct).warm(), newRig(t, s, alert(usual(configMaps), proxy.HTTP1)).warm())
	})
	t.Run("restarts", func(t *testing.T) {
		rigs := nearAndFar(t, s)
		leave := crowd(rigs[0])
		endure(timed(killed), hold(), rigs...)
		leave()
		expectOneOutage(rigs)
		testRestore(t, s, rigs)
	})
}

// nearAndFar returns warm rigs of both encodings, with and without a proxy.
func nearAndFar(t *testing.T, s *site) (rigs []*rig) {
	for _, k := range []kind{cacti, configMaps} {
		for _, direct := range []bool{true, false} {
			setup := usual(k)
			setup.direct = direct
			rigs = append(rigs, newRig(t, s, setup).warm())
		}
	}
	return rigs
}

// testBasics runs the faults that one client can have to itself. Each strikes
// before the first list, and again during a watch.
func testBasics(t *testing.T, s *site, base setup, more ...fault) {
	g := &together{t: t}
	run := func(name string, f fault, setup setup) {
		g.run(name, func(t *testing.T) {
			r := newRig(t, s, setup)
			endure(f, 0, r)
			endure(f, hold(), r)
		})
	}
	for _, f := range append(more, refused, reset, cut, badGateway, tooManyRequests, unavailable) {
		run(f.name, f, base)
	}
	for _, protocol := range []proxy.Protocol{proxy.HTTP1, proxy.HTTP2} {
		g.run(blackHole.name+" on "+strings.ReplaceAll(string(protocol), "/", " "), func(t *testing.T) {
			endure(blackHole, hold(), newRig(t, s, alert(base, protocol)).warm())
		})
	}
	g.run(blackHole.name+" from the start", func(t *testing.T) { endure(blackHole, 0, newRig(t, s, base)) })
	g.run("slow", func(t *testing.T) { testSlow(t, s, base) })
	if s.streams {
		g.run("way of listing", func(t *testing.T) {
			r := newRig(t, s, base).warm()
			// A starved server can miss the deadline of a streamed list.
			paged := base.paged || r.logged("did not answer a streamed list") || r.logged("went quiet")
			if streams, lists := r.tap.count("stream"), r.tap.count("list"); (streams == 0) != base.paged || (lists > 0) != paged {
				t.Errorf("%d streamed lists and %d paged ones", streams, lists)
			}
		})
	}
	g.Wait()
}
