package dynamic

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Adapter makes a [Factory] assignable to the dynamic and metadata factory interfaces of
// client-go v0.38, whose WaitForCacheSyncWithContext has another result:
//
//	var plain dynamicinformer.DynamicSharedInformerFactory = dynamic.Adapter[cache.GVRSyncResult]{Factory: f}
//
// R is always cache.GVRSyncResult. It is a parameter because earlier minors have no such type, and
// there a Factory is assignable as it is.
type Adapter[R ~struct {
	Err    error
	Synced map[schema.GroupVersionResource]bool
}] struct {
	Factory
}

// WaitForCacheSyncWithContext waits for the started informers, and says which have synced.
// The result's error names each that has not, with the cause.
func (a Adapter[R]) WaitForCacheSyncWithContext(ctx context.Context) R {
	synced, err := a.waitForSync(ctx)
	return R{Err: err, Synced: synced}
}
