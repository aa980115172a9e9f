//go:build unix

package faults

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

var fetchedEventsMetric = regexp.MustCompile(`(?m)^apiserver_storage_list_fetched_objects_total\{.*events.*\} (\d+)$`)

// Events have no watch cache, so a list with a selector reads etcd until something matches.
func TestTheCheckAfterADroppedWatchReadsOneEvent(t *testing.T) {
	s := kubeSite(t)
	admin := kubernetes.NewForConfigOrDie(s.Config())
	must(t, s.EnsureNamespaces(t.Context(), "noisy"))
	var creating errgroup.Group
	creating.SetLimit(8)
	for n := range 1000 {
		creating.Go(func() error {
			_, err := admin.CoreV1().Events("noisy").Create(t.Context(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("event-", n)}, Type: corev1.EventTypeNormal,
				InvolvedObject: corev1.ObjectReference{Namespace: "noisy"},
			}, metav1.CreateOptions{})
			return err
		})
	}
	must(t, creating.Wait())
	fetched := func() (total int) {
		metrics, err := admin.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		must(t, err)
		for _, found := range fetchedEventsMetric.FindAllSubmatch(metrics, -1) {
			count, err := strconv.Atoi(string(found[1]))
			must(t, err)
			total += count
		}
		return total
	}

	p, err := proxy.Start(s.Access, proxy.HTTP2)
	must(t, err)
	f := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(p.Config()), 0,
		kube.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "type=Warning" }))
	t.Cleanup(func() {
		f.Shutdown()
		must(t, p.Stop())
	})
	f.Core().V1().Events().Informer()
	f.StartWithContext(t.Context())
	must(t, f.WaitForCacheSyncWithContext(t.Context()).AsError())
	settle()

	_, err = admin.CoreV1().Events("").List(t.Context(), metav1.ListOptions{Limit: 1})
	must(t, err)
	before, dropped := fetched(), time.Now()
	if before == 0 {
		t.Skip("before 1.23, kube-apiserver does not count what its lists read")
	}
	p.Disconnect()
	must(t, await(t.Context(), patience, func() error {
		if len(p.Requests(func(r proxy.Request) bool { return proxy.Reads(r) && r.At.After(dropped) && r.Done })) == 0 {
			return fmt.Errorf("nothing has checked the server since %v", dropped)
		}
		return nil
	}))
	settle()
	if read := fetched() - before; read != 1 {
		t.Errorf("the server read %d events from etcd, want 1", read)
	}
}
