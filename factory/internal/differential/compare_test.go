package differential

import (
	"fmt"
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// The two kinds of kube-apiserver that users have.
var (
	newEtcd = apitest.Habits{EndsWatches: true, ChecksVersions: true, RequestTimeout: time.Minute, BookmarkEvery: time.Minute}
	oldEtcd = apitest.Habits{EndsWatches: true, ChecksVersions: true, RequestTimeout: time.Minute, StreamedListsFail: true}

	kubeAPIServers = map[string]apitest.Habits{"new etcd": newEtcd, "old etcd": oldEtcd}
)

// reporter is a *testing.T or a *rapid.T.
type reporter interface {
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
}

// compare plays a scenario to both libraries, and judges each episode.
func compare(t *testing.T, report reporter, s scenario, streams int) (ours, theirs result) {
	theirs, ours = s.play(t, clientGo, streams), s.play(t, safeinformer, streams)
	for i, e := range append([]episode{s.start}, s.episodes...) {
		name := "start"
		if i > 0 {
			name = fmt.Sprint("episode ", i)
		}
		report.Logf("%s: client-go:    %v", name, theirs.episodes[i])
		report.Logf("%s: safeinformer: %v", name, ours.episodes[i])
		for _, fault := range e.judge(ours.episodes[i], theirs.episodes[i], streams) {
			report.Errorf("%s: WORSE: %s", name, fault)
		}
	}
	return ours, theirs
}

// atEachSize runs test for 1 stream and for 100.
func atEachSize(t *testing.T, name string, test func(t *testing.T, streams int)) {
	for _, streams := range []int{1, 100} {
		t.Run(fmt.Sprintf("%s/%d", name, streams), func(t *testing.T) {
			t.Parallel()
			test(t, streams)
		})
	}
}
