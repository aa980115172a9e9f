//go:build unix

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// label sets a namespace's label "tenant".
func (g garden) label(namespace, value string) {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"tenant":%q}}}`, value)
	_, err := kubernetes.NewForConfigOrDie(g.Config()).CoreV1().Namespaces().Patch(g.Context(), namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	must(g, err)
}

func (g garden) patch(namespace, name, patch string) {
	_, err := versioned.NewForConfigOrDie(g.Config()).GardenV1().Cacti(namespace).Patch(g.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(g, err)
}

// child returns nil if there is none.
func (g garden) child(namespace, name string) *corev1.ConfigMap {
	child, err := kubernetes.NewForConfigOrDie(g.Config()).CoreV1().ConfigMaps(namespace).Get(g.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(g, err)
	return child
}

// childWrites returns the method and namespace of each request to change a ConfigMap.
func (o *operator) childWrites() (writes []string) {
	for _, r := range o.Requests(proxy.PathContains("/configmaps")) {
		if r.Method != http.MethodGet {
			writes = append(writes, r.Method+" "+strings.Split(r.Path, "/")[4])
		}
	}
	return writes
}

func testTenants(g garden) {
	must(g, g.EnsureNamespaces(g.Context(), "oasis", "dune", "gulch"))
	for _, namespace := range []string{"oasis", "dune", "gulch"} {
		g.plant(namespace, "first", "operator")
	}
	g.bind("oasis")
	g.bind("gulch")
	m := newMount(g.T, "namespaceSelector: tenant=yes\n")
	o := startOperator(g.T, g.gardener.Access, m, "--leader-elect=false")
	o.awaitPage("/readyz", http.StatusOK, "ok") // With no tenant.

	// A tenant without its RoleBinding holds up no other, and attaches once it has one.
	g.label("dune", "yes")
	g.label("oasis", "yes")
	g.awaitTended("oasis", "first")
	o.awaitPage("/readyz?verbose", http.StatusOK, `in the namespace "dune"`)
	g.bind("dune")
	g.awaitTended("dune", "first")

	g.patch("oasis", "first", `{"spec":{"water":7}}`)
	g.awaitTended("oasis", "first")
	if child := g.child("oasis", "first"); child.Data["water"] != "7" || metav1.GetControllerOf(child).Kind != "Cactus" {
		g.Errorf("the child is %v", child)
	}

	// A cactus that a reload takes out keeps its child, with its namespace or alone.
	g.label("dune", "no")
	o.awaitLog(`"A reload took a cactus out of scope" cactus="dune/first"`)
	m.swap("namespaceSelector: tenant=yes\nselector: care=other\n")
	o.awaitLog(`"A reload took a cactus out of scope" cactus="oasis/first"`)
	g.plant("oasis", "second", "other")
	g.awaitTended("oasis", "second")
	must(g, versioned.NewForConfigOrDie(g.Config()).GardenV1().Cacti("oasis").Delete(g.Context(), "second", metav1.DeleteOptions{}))
	eventually(g.T, "a deleted cactus has no child", func() bool { return g.child("oasis", "second") == nil })

	// After a change to a list, labels no longer count.
	m.swap("namespaces: [gulch]\n")
	g.awaitTended("gulch", "first")
	eventually(g.T, "namespaces are not watched", func() bool {
		return len(o.Requests(func(r proxy.Request) bool { return r.Path == "/api/v1/namespaces" && !r.Done })) == 0
	})
	o.awaitPage("/readyz", http.StatusOK, "ok")

	// The watch is behind the replies, so only the wait keeps a second call from creating the child again.
	release := o.Stall(func(r proxy.Request) bool { return proxy.Watches(r) && strings.HasSuffix(r.Path, "/configmaps") }, 0)
	g.plant("gulch", "slow", "operator")
	eventually(g.T, "the child exists", func() bool { return g.child("gulch", "slow") != nil })
	g.patch("gulch", "slow", `{"metadata":{"labels":{"poked":"yes"}}}`)
	must(g, versioned.NewForConfigOrDie(g.Config()).GardenV1().Cacti("gulch").Delete(g.Context(), "first", metav1.DeleteOptions{}))
	eventually(g.T, "the other worker has done a later job", func() bool { return g.child("gulch", "first") == nil })
	release()
	g.awaitTended("gulch", "slow")

	o.terminate()
	want := []string{"POST oasis", "POST dune", "PUT oasis", "POST oasis", "DELETE oasis", "POST gulch", "POST gulch", "DELETE gulch"}
	if got := o.childWrites(); !slices.Equal(got, want) {
		g.Errorf("the writes to children were %q, want %q", got, want)
	}
}

func testShards(g garden) {
	namespaces := []string{"plot-0", "plot-1", "plot-2", "plot-3", "plot-4", "plot-5"}
	must(g, g.EnsureNamespaces(g.Context(), namespaces...))
	var want []string
	for _, namespace := range namespaces {
		g.bind(namespace)
		g.label(namespace, "sharded")
		g.plant(namespace, "only", "operator")
		want = append(want, "POST "+namespace)
	}
	m := newMount(g.T, "namespaceSelector: tenant=sharded\n")
	// Both must lead at once, each with its own lease.
	a, b := startOperator(g.T, g.gardener.Access, m, "--shard=0/2"), startOperator(g.T, g.gardener.Access, m, "--shard", "1/2")
	for _, namespace := range namespaces {
		g.awaitTended(namespace, "only")
	}
	a.terminate()
	b.terminate()
	ofA, ofB := a.childWrites(), b.childWrites()
	if all := slices.Sorted(slices.Values(slices.Concat(ofA, ofB))); len(ofA) == 0 || len(ofB) == 0 || !slices.Equal(all, want) {
		g.Errorf("the shards wrote %q and %q, want them to share %q", ofA, ofB, want)
	}
	g.expectAllowed(a, b)
}
