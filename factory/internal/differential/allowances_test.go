package differential

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// allowance is a way in which we are meant to cost more than client-go. An episode that
// needs one names it.
type allowance struct {
	// row is the first cell of the row in docs/differences.md that allows it.
	row   string
	widen func(most *figures, e episode, streams int)
}

var (
	// noResumePoint is the list that keeps our cache right where client-go's goes wrong.
	noResumePoint = allowance{"", func(most *figures, _ episode, streams int) {
		most.lists += streams
		most.tokens += streams
		most.refusals += streams // The streamed list that is tried first.
	}}

	// quickRelist is one attempt that meets a fault which client-go sleeps through.
	quickRelist = allowance{"A 410", func(most *figures, _ episode, streams int) {
		most.lists += streams
		most.tokens += streams
		most.reports += streams
		most.refusals += 2 * streams
	}}

	// resumesFailedWatch is the watches that meet a fault which client-go's relist gets around.
	resumesFailedWatch = allowance{"A watch that fails or ends at once", func(most *figures, e episode, streams int) {
		most.reports = max(most.reports, streams*e.mostAttempts())
		most.refusals = max(most.refusals, streams*e.mostAttempts())
		most.stale = max(most.stale, e.trouble()+e.longestDelay())
	}}

	// verifiesFirst is the list of metadata, and the wait for the watch, before a restore is relisted.
	verifiesFirst = allowance{"A watch that fails or ends at once", func(most *figures, _ episode, _ int) {
		most.stale += 1500 * time.Millisecond
	}}

	// waitsOutBusyServer is the wait for a watch, while client-go polls with lists.
	waitsOutBusyServer = allowance{"A watch that gets 502, 503 or 504", func(most *figures, e episode, _ int) {
		most.stale = max(most.stale, e.trouble()+e.longestDelay())
	}}

	// noRetriesInARequest is a back-off where client-go asks again each second, for a token each time.
	noRetriesInARequest = allowance{"`Retry-After`, or a broken connection", func(most *figures, e episode, streams int) {
		most.refusals = max(most.refusals, streams*e.mostAttempts())
		most.stale = max(most.stale, e.trouble()+e.longestDelay())
	}}
)

func TestAllowancesAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/differences.md")
	apitest.Must(t, err)
	for _, a := range []allowance{quickRelist, resumesFailedWatch, waitsOutBusyServer, noRetriesInARequest} {
		if !strings.Contains(string(page), "\n| "+a.row+" |") {
			t.Errorf("docs/differences.md has no row %q", a.row)
		}
	}
}
