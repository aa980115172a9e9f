//go:build unix

package faults

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// sharedChecks is the most that are needed for a resource: a question, a second one if the
// first was not enough, and one repeat of each for the streams that came too late to share it.
const sharedChecks = 4

// TestAHundredNamespaces has the default rate limit and back-off. It asserts counts, and logs
// times. It does not run beside the other tests, which would distort those.
func TestAHundredNamespaces(t *testing.T) {
	s := newTenants(t)
	p := s.newProgram(t, factory.WithNamespaces(s.namespaces...))
	began := time.Now()
	cold := p.start(t.Context(), t)
	p.awaitWatches(t, began)
	t.Logf("a cold start took %v", cold.Round(time.Millisecond))

	t.Run("dropped connections", func(t *testing.T) { testDroppedConnections(t, s, p) })
	ctx := t.Context()
	t.Run("restart", func(t *testing.T) { testRestart(ctx, t, s, p) })
	t.Run("502", func(t *testing.T) { testOutageBehindAProxy(t, s, p) })
	t.Run("reload", func(t *testing.T) { testReloadFromAllNamespaces(t, s) })
}

// expectAtMost fails if any figure is over its limit.
func expectAtMost(t *testing.T, got, most cost) {
	t.Helper()
	if got.Lists > most.Lists || got.Checks > most.Checks || got.Tokens > most.Tokens {
		t.Errorf("the cost was %+v, want at most %+v", got, most)
	}
}

// settle lets the watches reach the age at which they count as having worked, and
// refills the rate limiter.
func settle() { time.Sleep(2 * time.Second) }

func testDroppedConnections(t *testing.T, s *tenants, p *program) {
	settle()
	etcdLists, spent, dropped := s.etcdLists(t), p.measure(), time.Now()
	p.proxy.Disconnect()
	p.awaitWatches(t, dropped)
	back, called := time.Since(dropped), time.Now()
	_, err := p.client.GardenV1().Cacti(s.namespaces[0]).Get(t.Context(), "cactus-0", metav1.GetOptions{})
	must(t, err)
	t.Logf("every watch was back after %v, and the program's own call took %v", back.Round(time.Millisecond), time.Since(called).Round(time.Millisecond))

	settle()
	expectAtMost(t, spent(), cost{Checks: sharedChecks, Tokens: 1})
	if spent().Checks == 0 {
		t.Error("nothing checked that the server had not gone back")
	}
	if read := s.etcdLists(t) - etcdLists; read != 0 {
		t.Errorf("the server listed from etcd %d times", read)
	}
}

// testRestart leaves the informers running under ctx.
func testRestart(ctx context.Context, t *testing.T, s *tenants, p *program) {
	spent := p.measure()
	must(t, p.factory.Stop(ctx))
	must(t, s.EnsureNamespaces(ctx, "unrelated"))
	took := p.start(ctx, t)
	t.Logf("a restart took %v, and cost %+v", took.Round(time.Millisecond), spent())
	expectAtMost(t, spent(), cost{Checks: tenantCount + 2*sharedChecks})
}

func testOutageBehindAProxy(t *testing.T, s *tenants, p *program) {
	settle()
	spent := p.measure()
	end := p.proxy.Reply(proxy.All, proxy.BadGateway())
	p.proxy.Disconnect()
	time.Sleep(hold())
	end()
	ended := time.Now()
	last := s.namespaces[tenantCount-1]
	p.awaitWrite(t, last, s.write(t, last))
	seen := time.Since(ended)
	p.awaitWatches(t, ended)
	t.Logf("after %v of 502, a change was seen in %v, and every watch was back in %v",
		hold(), seen.Round(time.Millisecond), time.Since(ended).Round(time.Millisecond))
	if got := spent(); got.Lists > 0 || got.Tokens > 0 {
		t.Errorf("the cost was %+v, want no list and no token", got)
	}
}

func testReloadFromAllNamespaces(t *testing.T, s *tenants) {
	p := s.newProgram(t)
	p.start(t.Context(), t)
	spent, began := p.measure(), time.Now()
	reloaded := make(chan error, 1)
	go func() { reloaded <- p.factory.Reload(t.Context(), factory.WithNamespaces(s.namespaces...)) }()

	var longest time.Duration
	for i := 0; len(reloaded) == 0; i++ {
		namespace := s.namespaces[i%tenantCount]
		water, written := s.write(t, namespace), time.Now()
		p.awaitWrite(t, namespace, water)
		longest = max(longest, time.Since(written))
		time.Sleep(10 * time.Millisecond)
	}
	must(t, <-reloaded)
	t.Logf("the reload took %v and cost %+v, and no event waited over %v",
		time.Since(began).Round(time.Millisecond), spent(), longest.Round(time.Millisecond))

	// These are client-go's for the new scope: a streamed list, and a paged one if that fails.
	most := cost{Lists: 2 * tenantCount, Tokens: tenantCount, Checks: sharedChecks}
	if s.streams {
		most.Lists, most.Tokens = tenantCount, 0
	}
	expectAtMost(t, spent(), most)
}
