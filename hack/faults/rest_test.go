//go:build unix

package faults

import (
	"net/http"
	"slices"
	"testing"
	"time"
)

// tooSoon returns each exchange whose rest the client has not kept, with the request that came too soon.
func tooSoon(exchanges []exchange) (pairs [][2]exchange) {
	var watchAccepted bool // the last request but for checks was a watch, and the server took it
	for n, last := range exchanges {
		if last.verb != "check" {
			watchAccepted = last.verb == "watch" && last.code == http.StatusOK
		}
		// A check that was sent beside an unanswered watch could not know what the answer would ask for.
		later := slices.DeleteFunc(slices.Clone(exchanges[n+1:]), func(e exchange) bool {
			return last.verb == "watch" && e.verb == "check" && e.sent.Before(last.ended)
		})
		switch {
		case len(later) == 0, last.rest == 0, later[0].sent.Sub(last.ended) >= last.rest:
		case last.verb == "check" && watchAccepted && later[0].verb == "watch":
			// A fault has struck a check and the open watch beside it. How that watch ended sets the delay of the next.
		default:
			pairs = append(pairs, [2]exchange{last, later[0]})
		}
	}
	return pairs
}

func TestWhichRequestsComeTooSoon(t *testing.T) {
	// at returns an exchange of 10 ms. One that has no reply calls for a rest.
	at := func(millisecond int64, verb string, code int) exchange {
		e := exchange{sent: time.UnixMilli(millisecond), ended: time.UnixMilli(millisecond + 10), verb: verb, code: code}
		if code == 0 {
			e.rest = leastOutageDelay
		}
		return e
	}
	for name, c := range map[string]struct {
		exchanges []exchange
		want      int
	}{
		"a watch after its rest":                    {[]exchange{at(0, "watch", 0), at(260, "watch", 200)}, 0},
		"a watch before it":                         {[]exchange{at(0, "watch", 0), at(20, "watch", 200)}, 1},
		"a check beside an unanswered watch":        {[]exchange{at(0, "watch", 0), at(5, "check", 200)}, 0},
		"a watch that was dropped with its check":   {[]exchange{at(0, "watch", 200), at(60, "check", 0), at(72, "watch", 403)}, 0},
		"a check again, beside an open watch":       {[]exchange{at(0, "watch", 200), at(60, "check", 0), at(72, "check", 200)}, 1},
		"a list after such a check":                 {[]exchange{at(0, "watch", 200), at(60, "check", 0), at(72, "list", 200)}, 1},
		"a watch after a check, with no watch open": {[]exchange{at(0, "watch", 403), at(60, "check", 0), at(72, "watch", 200)}, 1},
	} {
		if got := tooSoon(c.exchanges); len(got) != c.want {
			t.Errorf("%s: want %d too soon, got %v", name, c.want, got)
		}
	}
}
