//go:build unix

package faults

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// crowd runs 60 more streams, of three kinds, that have no proxy and write to the rig's log. leave
// stops them once all are watching.
func crowd(r *rig) (leave func()) {
	var namespaces []string
	for n := range 20 {
		namespaces = append(namespaces, fmt.Sprint("crowd-", n))
	}
	f := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(r.site.Config()), 0, factory.WithNamespaces(namespaces...))
	f.Core().V1().Pods().Informer()
	f.Core().V1().Secrets().Informer()
	f.Apps().V1().Deployments().Informer()
	f.StartWithContext(klog.NewContext(r.Context(), klog.FromContext(r.ctx)))
	r.Cleanup(f.Shutdown)
	watching := func() error {
		status := f.InformerStatus()
		if slices.ContainsFunc(status.Informers, func(i factory.InformerStatus) bool { return i.State != factory.Watching }) {
			return fmt.Errorf("the crowd is not watching:\n%v", status)
		}
		return nil
	}
	r.eventually(watching)
	return func() {
		r.eventually(watching)
		must(r.T, f.Stop(r.Context()))
	}
}

// expectOneOutage wants the log of rigs to have the start and the end of one outage for each address of
// the server. Those with no proxy have the same one.
func expectOneOutage(rigs []*rig) {
	byAddress := map[*proxy.Proxy][]string{}
	for _, r := range rigs {
		lines := byAddress[r.proxy]
		for line := range strings.Lines(r.said.String()) {
			if strings.Contains(line, `"msg"=`) && !verbose.MatchString(line) {
				lines = append(lines, line)
			}
		}
		byAddress[r.proxy] = lines
	}
	for _, lines := range byAddress {
		if all := strings.Join(lines, ""); len(lines) != 2 || !strings.Contains(all, "and keep trying") || !strings.Contains(all, "serving informers again") {
			rigs[0].Errorf("one outage logged:\n%s", all)
		}
	}
}
