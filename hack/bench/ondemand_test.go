package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

const secrets, secretBytes, secretsNamespace = 5000, 20_000, "secrets"

// secretsRig is a server with 5,000 Secrets of 20 kB.
type secretsRig struct {
	*server.Server
	direct client.Client
}

// BenchmarkOnDemand reads Secrets by name, under RBAC. controller-runtime's manager may list them all, and
// ours has a role with only the names that it reads. Unless a case says otherwise, the rate limit is client-go's.
func BenchmarkOnDemand(b *testing.B) {
	log.SetLogger(logr.Discard())
	r := secretsRig{Server: servertest.Start(b, server.Kube)}
	must(b, r.EnsureNamespaces(b.Context(), secretsNamespace))
	var err error
	r.direct, err = client.New(r.Config(), client.Options{})
	must(b, err)
	workqueue.ParallelizeUntil(b.Context(), 16, secrets, func(n int) {
		if err := r.direct.Create(b.Context(), randomSecret(n)); err != nil {
			b.Error(err)
		}
	})

	for _, impl := range []string{"client-go", "safeinformer"} {
		onDemand := impl == "safeinformer"
		b.Run("work=heap/impl="+impl, func(b *testing.B) { r.heap(b, onDemand) })
		b.Run("work=first-reads/impl="+impl, func(b *testing.B) { r.firstReads(b, onDemand, 0, false) })
		b.Run("work=first-reads-unlimited/impl="+impl, func(b *testing.B) { r.firstReads(b, onDemand, -1, false) })
		b.Run("work=first-reads-busy/impl="+impl, func(b *testing.B) { r.firstReads(b, onDemand, -1, true) })
		b.Run("work=reconnect/impl="+impl, func(b *testing.B) { r.reconnect(b, onDemand) })
	}
	b.Run("work=proof/impl=safeinformer", r.proof)
}

func secretKey(n int) client.ObjectKey {
	return client.ObjectKey{Namespace: secretsNamespace, Name: fmt.Sprint("secret-", n)}
}

func randomSecret(n int) *corev1.Secret {
	data := make([]byte, secretBytes)
	rand.Read(data)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secretsNamespace, Name: secretKey(n).Name}, Data: map[string][]byte{"key": data}}
}

// config is for a new user, whose role on demand has only the first so many names.
func (r secretsRig) config(b *testing.B, onDemand bool, names int) *rest.Config {
	var allowed []string
	for n := 0; onDemand && n < names; n++ {
		allowed = append(allowed, secretKey(n).Name)
	}
	user, err := r.User(b.Context(), secretsNamespace, fmt.Sprint("reader-", time.Now().UnixNano()))
	must(b, err)
	_, err = user.GrantNames(b.Context(), secretsNamespace, "", "secrets", allowed, "list", "watch", "get")
	must(b, err)
	config := user.Config()
	config.QPS = 0
	return config
}

// running returns a manager that has started, and has done its discovery.
func (secretsRig) running(b *testing.B, config *rest.Config, onDemand bool) (m manager.Manager, stop func()) {
	options := manager.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{secretsNamespace: {}}}}
	options.Metrics.BindAddress = "0"
	var err error
	if onDemand {
		m, err = controllerruntime.NewManager(config, options, controllerruntime.OnDemand(&corev1.Secret{}))
	} else {
		m, err = manager.New(config, options)
	}
	must(b, err)
	stop = start(b, m)
	m.GetCache().WaitForCacheSync(b.Context())
	must(b, m.GetAPIReader().Get(b.Context(), secretKey(0), &corev1.Secret{}))
	return m, stop
}

func readSecrets(b *testing.B, from client.Reader, names int) {
	for n := range names {
		var secret corev1.Secret
		if must(b, from.Get(b.Context(), secretKey(n), &secret)); len(secret.Data["key"]) != secretBytes {
			b.Fatalf("%s has %d bytes", secret.Name, len(secret.Data["key"]))
		}
	}
}

// liveBytes is the heap and the stacks.
func liveBytes() (heap, stacks float64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc), float64(stats.StackInuse)
}

// heap is what a manager gains by reading 50 of the Secrets.
func (r secretsRig) heap(b *testing.B, onDemand bool) {
	const names = 50
	config := r.config(b, onDemand, names)
	var heap, stacks float64
	for b.Loop() {
		m, stop := r.running(b, config, onDemand)
		heapBefore, stacksBefore := liveBytes()
		readSecrets(b, m.GetClient(), names)
		heapAfter, stacksAfter := liveBytes()
		heap, stacks = heap+heapAfter-heapBefore, stacks+max(stacksAfter-stacksBefore, 0)
		stop()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(heap/float64(b.N), "live-B/op")
	b.ReportMetric(stacks/float64(b.N), "stack-B/op")
}

// firstReads is the time for each first read of a name, one after another, as in a controller with one worker
// that has just restarted. controller-runtime's are uncached. If busy, something else is written before each.
func (r secretsRig) firstReads(b *testing.B, onDemand bool, qps float32, busy bool) {
	names := 1000
	if busy || (qps == 0 && !onDemand) {
		names = 100 // Each waits for a timer, and more would only take longer.
	}
	config := r.config(b, onDemand, names)
	config.QPS = qps
	var took time.Duration
	for b.Loop() {
		m, stop := r.running(b, config, onDemand)
		from := m.GetAPIReader()
		if onDemand {
			from = m.GetClient()
		}
		for n := range names {
			if busy {
				must(b, r.writeElsewhere(b.Context()))
			}
			began := time.Now()
			must(b, from.Get(b.Context(), secretKey(n), &corev1.Secret{}))
			took += time.Since(began)
		}
		stop()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(took)/float64(b.N*names), "ns/read")
}

func (r secretsRig) writeElsewhere(ctx context.Context) error {
	return r.direct.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: secretsNamespace, GenerateName: "elsewhere-"}})
}

// proof is how long a new term waits for 1,000 names to be proved fresh, while something else is written 20 times a second.
func (r secretsRig) proof(b *testing.B) {
	const names = 1000
	m, stop := r.running(b, r.config(b, true, names), true)
	defer stop()
	readSecrets(b, m.GetClient(), names)
	ctx, cancel := context.WithCancel(b.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer cancel()
	writing.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := r.writeElsewhere(ctx); err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		}, 50*time.Millisecond)
	})
	must(b, r.writeElsewhere(ctx))
	for b.Loop() {
		must(b, m.(controllerruntime.Manager).GetInformers().WaitForFresh(ctx))
	}
}

// reconnect drops every connection of a manager that has read 1,000 names. It is the time until every watch is
// open again and a change has arrived, and the time of an uncached read that the program makes at once.
func (r secretsRig) reconnect(b *testing.B, onDemand bool) {
	const names = 1000
	var dials, opened atomic.Int64
	dialer := connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	config := r.config(b, onDemand, names)
	config.Dial = dialer.DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err == nil && response.StatusCode == http.StatusOK && request.URL.Query().Get("watch") == "true" {
				opened.Add(1)
			}
			return response, err
		})
	})
	m, stop := r.running(b, config, onDemand)
	defer stop()
	heapBefore, stacksBefore := liveBytes()
	readSecrets(b, m.GetClient(), names)
	heapAfter, stacksAfter := liveBytes()
	informer, err := m.GetCache().GetInformer(b.Context(), &corev1.Secret{})
	must(b, err)
	updated := make(chan struct{}, 1)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
		if old.(*corev1.Secret).ResourceVersion != obj.(*corev1.Secret).ResourceVersion {
			updated <- struct{}{}
		}
	}})
	must(b, err)

	watches := map[bool]int64{false: 1, true: names}[onDemand]
	var back, call time.Duration
	dials.Store(0)
	for b.Loop() {
		time.Sleep(2 * time.Second) // Both take a watch that has lasted less than a second for a failure.
		opened.Store(0)
		began := time.Now()
		dialer.CloseAll()
		var others sync.WaitGroup
		others.Go(func() {
			time.Sleep(10 * time.Millisecond) // The watches are opening by then.
			began := time.Now()
			if err := m.GetAPIReader().Get(b.Context(), secretKey(0), &corev1.Secret{}); err != nil {
				b.Error(err)
			}
			call += time.Since(began)
		})
		must(b, r.direct.Update(b.Context(), randomSecret(names-1)))
		for <-updated; opened.Load() < watches; {
			time.Sleep(time.Millisecond)
		}
		back += time.Since(began)
		others.Wait()
	}
	b.ReportMetric(float64(back)/float64(b.N), "ns/op")
	b.ReportMetric(float64(call)/float64(b.N), "call-ns/op")
	b.ReportMetric(float64(dials.Load())/float64(b.N), "dials/op")
	b.ReportMetric(heapAfter-heapBefore+stacksAfter-stacksBefore, "live-B/op")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
