package compact

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"weak"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/randfill"
)

// replicas returns the Pods of one ReplicaSet.
func replicas(set, count int) (pods []*corev1.Pod) {
	template := &corev1.Pod{}
	fill(randfill.NewWithSeed(int64(set)).NilChance(0.4).NumElements(1, 1), template)
	template.Namespace, template.GenerateName = "one", fmt.Sprintf("set-%d-", set)
	for n := range count {
		pod := template.DeepCopy()
		pod.Name, pod.UID = fmt.Sprint(pod.GenerateName, n), types.UID(fmt.Sprint(set*n*7919))
		pods = append(pods, pod)
	}
	return pods
}

func TestABaseIsFreedWithItsLastMember(t *testing.T) {
	e := unchecked(&corev1.Pod{})
	var members []*Object
	for _, pod := range replicas(1, 3) {
		members = append(members, roundTrip(t, e, pod))
	}
	stranger := roundTrip(t, e, replicas(2, 1)[0])
	family, root := weak.Make(members[0].base), weak.Make(stranger.base.root)
	for ; len(members) > 0; members = slices.Delete(members, 0, 1) {
		if runtime.GC(); family.Value() != members[0].base || len(members[0].packed) > 50 {
			t.Fatalf("with %d left, a sibling has another base, or takes %d bytes", len(members), len(members[0].packed))
		}
	}
	if runtime.GC(); family.Value() != nil {
		t.Error("a family's base outlives its members")
	}
	runtime.KeepAlive(stranger)
	if runtime.GC(); root.Value() != nil {
		t.Error("the root outlives every object")
	}
	runtime.KeepAlive(e)
}

func TestAPodThatStartsToRunBecomesItsFamilysBase(t *testing.T) {
	e, pods := unchecked(&corev1.Pod{}), replicas(1, 3)
	pods[0].Status = corev1.PodStatus{}
	pending, running, sibling := roundTrip(t, e, pods[0]), roundTrip(t, e, pods[1]), roundTrip(t, e, pods[2])
	if sibling.base == pending.base || sibling.base != running.base {
		t.Errorf("a running Pod is packed against a pending one, in %d bytes", len(sibling.packed))
	}
}

func TestMemoryStaysFlatOverManyRollouts(t *testing.T) {
	const deployments, size, rollouts = 10, 2, 500
	e, held := unchecked(&corev1.Pod{}), make([][]*Object, deployments)
	templates := make([][]*corev1.Pod, deployments)
	for n := range templates {
		templates[n] = replicas(n, size)
	}
	var tally Tally
	heaps := map[int]uint64{}
	for set := range rollouts {
		pods := &held[set%deployments]
		for _, old := range *pods {
			tally.Remove(old)
		}
		*pods = nil
		for _, pod := range templates[set%deployments] {
			pod.GenerateName = fmt.Sprintf("set-%d-", set)
			*pods = append(*pods, e.Encode(pod))
			tally.Add((*pods)[len(*pods)-1])
		}
		if set%100 == 99 {
			runtime.GC()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			heaps[set] = stats.HeapAlloc
		}
	}
	// To keep the bases of the 400 rollouts in between would take megabytes.
	if first, last := heaps[99], heaps[rollouts-1]; last > first+100_000 || len(e.bases.byFamily) > rollouts/2 {
		t.Errorf("the heap has gone from %d to %d bytes, and %d families are known", first, last, len(e.bases.byFamily))
	}
	if objects, bytes := tally.Totals(); objects != deployments*size || bytes < int64(deployments*len(held[0][0].base.data)/2) {
		t.Errorf("the tally has %d objects and %d bytes", objects, bytes)
	}
	for _, obj := range slices.Concat(held...) {
		tally.Remove(obj)
	}
	if objects, bytes := tally.Totals(); objects != 0 || bytes != 0 {
		t.Errorf("an empty tally has %d objects and %d bytes", objects, bytes)
	}
}
