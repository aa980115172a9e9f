package controllerruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/leader"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// lease is a lock in memory, which a test can cut off.
type lease struct {
	down   atomic.Bool
	record atomic.Pointer[resourcelock.LeaderElectionRecord]
}

var errDown = errors.New("the lease's server is down")

func (l *lease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.down.Load() {
		return nil, nil, errDown
	}
	record := *l.record.Load()
	raw, err := json.Marshal(record)
	return &record, raw, err
}

func (l *lease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.down.Load() {
		return errDown
	}
	l.record.Store(&record)
	return nil
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, record)
}
func (*lease) RecordEvent(string) {}
func (*lease) Identity() string   { return "us" }
func (*lease) Describe() string   { return "default/gardener" }

// lose and regain return once the manager has noticed.
func (l *lease) lose()   { l.down.Store(true); settle(20 * time.Second) }
func (l *lease) regain() { l.down.Store(false); settle(10 * time.Second) }

// giveToRival returns while the manager is a standby that can read the lease, and has some 20 seconds to wait.
func (l *lease) giveToRival() {
	l.lose()
	l.record.Store(&resourcelock.LeaderElectionRecord{HolderIdentity: "rival", LeaseDurationSeconds: 30})
	l.regain()
}

func settle(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (g *garden) elected(edits ...func(*manager.Options)) (controllerruntime.Manager, *lease) {
	lock := &lease{}
	lock.record.Store(&resourcelock.LeaderElectionRecord{})
	options := g.options()
	options.LeaderElection, options.LeaderElectionResourceLockInterface = true, lock
	for _, edit := range edits {
		edit(&options)
	}
	g.server.Intercept(acceptWrites)
	return g.manager(options), lock
}

// journal is a list of what has happened, in no order.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) expect(g *garden, want ...string) {
	g.Helper()
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	slices.Sort(j.lines)
	apitest.Equal(g.T, "what happened", j.lines, want...)
	j.lines = nil
}

// logger makes the journal a manager's log.
func (j *journal) logger(options *manager.Options) {
	options.Logger = funcr.New(func(_, args string) { j.add(strings.ReplaceAll(args, `\"`, `"`)) }, funcr.Options{})
}

func (j *journal) has(part string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.lines, func(line string) bool { return strings.Contains(line, part) })
}

// inA returns a reconciler that notes the cacti of one namespace, and whether they exist.
func (j *journal) inA(m manager.Manager) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		if request.Namespace == "a" {
			err := m.GetClient().Get(ctx, request.NamespacedName, &gardenv1.Cactus{})
			j.add(request.Name + map[bool]string{true: " is gone"}[err != nil])
		}
		return reconcile.Result{}, nil
	}
}

func isElected(m manager.Manager) bool {
	select {
	case <-m.Elected():
		return true
	default:
		return false
	}
}

type onAnyReplica struct{ manager.RunnableFunc }

func (onAnyReplica) NeedLeaderElection() bool { return false }

// sweep is slow to stop.
func sweep(ctx context.Context) error {
	<-ctx.Done()
	time.Sleep(time.Minute)
	return nil
}

func TestTheLeaseOutlastsAGracefulStop(t *testing.T) {
	for release, holder := range map[bool]string{false: "us", true: ""} {
		inGarden(t, func(g *garden) {
			m, lock := g.elected(func(o *manager.Options) { o.LeaderElectionReleaseOnCancel = release })
			var seen journal
			must(g.T, m.Add(manager.RunnableFunc(func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(20 * time.Second)
				if write(context.Background(), m) == nil && time.Since(lock.record.Load().RenewTime.Time) < 3*time.Second {
					seen.add("cleaned up as the leader")
				}
				return nil
			})))
			running := g.start(m)
			settle(time.Second)
			must(g.T, running.stop())
			seen.expect(g, "cleaned up as the leader")
			if got := lock.record.Load().HolderIdentity; got != holder {
				g.Errorf("with ReleaseOnCancel %t, the holder is %q", release, got)
			}
		})
	}
}

func TestAStandbyWarmsUp(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Controller.EnableWarmup = new(true) })
		var seen journal
		g.control(m, seen.inA(m))
		lock.down.Store(true)
		g.start(m)
		settle(time.Minute)
		seen.expect(g)
		if g.server.OpenWatches() != 1 {
			g.Errorf("%d watches are open", g.server.OpenWatches())
		}
		lock.regain()
		seen.expect(g, "one", "two")
	})
}

func TestBadElectionOptionsAreRefused(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.LeaderElection, options.LeaderElectionNamespace = true, "default"
		_, err := controllerruntime.NewManager(g.config(), options)
		g.expectError(err, "LeaderElectionID must be configured")
		options.LeaderElectionID, options.LeaseDuration = "gardener", new(5*time.Second)
		_, err = controllerruntime.NewManager(g.config(), options)
		g.expectError(err, "LeaseDuration")
		if slices.ContainsFunc(g.server.TakeRequests(), func(r apitest.Request) bool { return r.Method != http.MethodGet }) {
			g.Error("something was written")
		}
	})
}

func TestAReconcilesTimeoutKeepsItsCause(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) {
			o.Controller.ReconciliationTimeout, o.Cache.DefaultNamespaces = time.Minute, inNamespaces("a") // The queue is empty when the lease is lost.
		})
		causes := make(chan error, 6)
		g.control(m, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return reconcile.Result{}, nil
		})
		g.start(m)
		g.expectError(<-causes, "reconciliation timeout")
		lock.lose()
		if cause := <-causes; !errors.Is(cause, leader.ErrLeaseLost) {
			g.Errorf("got %v", cause)
		}
	})
}
