package differential

import (
	"flag"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

var (
	// anyRequest has the replies that any request can get.
	anyRequest = []reply{
		connectionRefused, noRoute,
		proxyError(http.StatusBadGateway), proxyError(http.StatusServiceUnavailable), proxyError(http.StatusGatewayTimeout),
		status(unauthorized), status(forbidden), status(tooMany), status(comeBackSoon),
		status(internal), status(unavailable), status(timedOut),
	}
	// anyStream adds those for a streamed list.
	anyStream = slices.Concat(anyRequest, []reply{
		frames("an empty stream", nil), errorEvent(internal), errorEvent(unavailable), errorEvent(tooMany), oneEventThenGone,
	})
	// anyWatch adds those on which client-go's streamed list would spin with no delay.
	anyWatch = slices.Concat(anyStream, []reply{status(gone), errorEvent(gone), frames("410 with no kind", goneWithNoKind)})

	breaks = map[string]func(*world){
		"drop": drop, "end": endQuietly, "restart, then 410": restart,
		"410": endWith(apitest.ErrorEvent(gone)), "500": endWith(apitest.ErrorEvent(internal)), "429": endWith(apitest.ErrorEvent(tooMany)),
	}
	servers = map[string]apitest.Habits{
		"new etcd": newEtcd, "old etcd": oldEtcd,
		"opaque versions": {OpaqueVersions: true, NoStreamedLists: true, IgnoresLimit: true},
	}

	// A steady fault is over before client-go's first back-off is, or outlasts its first two. In
	// between, jitter would decide whether client-go met it at all.
	steadyDurations = []time.Duration{500 * time.Millisecond, 8 * time.Second, 40 * time.Second}
)

func TestRandomFaultsAt1Stream(t *testing.T)    { checkRandomFaults(t, 1, 100) }
func TestRandomFaultsAt100Streams(t *testing.T) { checkRandomFaults(t, 100, 4) }

// checkRandomFaults plays that many scenarios, unless -rapid.checks is given.
func checkRandomFaults(t *testing.T, streams, scenarios int) {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "rapid.checks" })
	if checks := flag.Lookup("rapid.checks").Value; !given {
		before := checks.String()
		apitest.Must(t, checks.Set(strconv.Itoa(scenarios)))
		defer func() { apitest.Must(t, checks.Set(before)) }()
	}
	rapid.Check(t, func(r *rapid.T) {
		s := scenario{habits: servers[drawKey(r, "server", servers)]}
		for range rapid.IntRange(1, 3).Draw(r, "episodes") {
			s.episodes = append(s.episodes, drawEpisode(r))
		}
		compare(t, r, s, streams)
	})
}

func drawKey[V any](r *rapid.T, label string, from map[string]V) string {
	return rapid.SampledFrom(slices.Sorted(maps.Keys(from))).Draw(r, label)
}

func drawEpisode(r *rapid.T) episode {
	broken := drawKey(r, "the watches end with", breaks)
	if rapid.IntRange(0, 3).Draw(r, "erratic if 3") < 3 {
		return steady(broken, drawFault(r), rapid.SampledFrom(steadyDurations).Draw(r, "for"))
	}
	e := episode{breakWatches: breaks[broken], expectations: expectations{backsOff: true, erratic: true, right: true}}
	expires := strings.Contains(broken, "410")
	for range rapid.IntRange(2, 6).Draw(r, "phases") {
		f := drawFault(r)
		e.phases = append(e.phases, phase{f, time.Duration(rapid.IntRange(1, 50).Draw(r, "tenths of a second")) * time.Second / 10})
		expires = expires || strings.Contains(f.watches.name, "410")
	}
	if expires {
		e.allow = append(e.allow, quickRelist)
	}
	return e
}

// drawFault returns one reply, for some of the kinds of request.
func drawFault(r *rapid.T) fault {
	draw := func(from []reply) reply { return rapid.SampledFrom(from).Draw(r, "reply") }
	switch rapid.SampledFrom([]string{"all", "lists", "paged lists", "streams", "streamed lists", "watches"}).Draw(r, "requests") {
	case "all":
		return everything(draw(anyRequest))
	case "lists":
		both := draw(anyRequest)
		return fault{lists: both, streamedLists: both}
	case "paged lists":
		return fault{lists: draw(anyRequest)}
	case "streams":
		both := draw(anyStream)
		return fault{streamedLists: both, watches: both}
	case "streamed lists":
		return fault{streamedLists: draw(anyStream)}
	default:
		return fault{watches: draw(anyWatch)}
	}
}

// steady returns an episode of one fault, with the allowances that fit it.
func steady(broken string, f fault, d time.Duration) episode {
	e := episode{lasting(d, f), breaks[broken], expectations{right: true}}
	watchesFail := f.watches.answer != nil
	e.backsOff = watchesFail || (broken != "drop" && broken != "end")
	if strings.Contains(broken+f.watches.name, "410") && d < 2*firstBackoff {
		e.allow = append(e.allow, quickRelist)
	}
	if broken == "500" && watchesFail {
		e.allow = append(e.allow, resumesFailedWatch)
	}
	if slices.ContainsFunc([]string{"502", "503", "504"}, func(code string) bool { return strings.HasSuffix(f.watches.name, code) }) {
		e.allow = append(e.allow, waitsOutBusyServer)
	}
	return e
}
