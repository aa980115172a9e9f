package sharedinformer

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
)

// ownShard is what the program has passed to SetShardSelector.
type ownShard struct {
	selector sharding.Selector // nil if there has been no call
	// overrides is the option that selector stands in for, until a reload passes another.
	overrides *sharding.Selector
}

// apply returns a copy of spec whose streams are confined to the shard that is in force under it.
func (o ownShard) apply(spec *Spec) *Spec {
	sharded := *spec
	sharded.selector = config.Value(spec.Shard)
	if o.selector != nil && spec.Shard == o.overrides {
		sharded.selector = o.selector
	}
	sharded.Scope = make(watchset.Scope, len(spec.Scope))
	sharded.otherShards = slices.Clip(spec.otherShards)
	var outside watchset.Target
	for namespace, target := range spec.Scope {
		target.Selection = target.Selection.InShard(sharded.selector)
		has, known := config.ShardHas(sharded.selector, namespace)
		target.InShard = known && namespace != metav1.NamespaceAll
		if target.InShard && !has {
			outside, sharded.otherShards = target, append(sharded.otherShards, namespace)
			continue
		}
		sharded.Scope[namespace] = target
	}
	if len(sharded.Scope) == 0 {
		sharded.Scope[config.NoNamespace] = outside
	}
	return &sharded
}

var errOnlyMetadata = errors.New("the selector may need more of the object than its metadata")

// keepShard returns the Keep of a loop. A selector of the program's own
// may count on the informer's type, so it is not asked about what a freshness proof lists.
func keepShard(selector sharding.Selector, example runtime.Object) func(runtime.Object) (bool, error) {
	_, metadataOnly := example.(*metav1.PartialObjectMetadata)
	if example == nil || metadataOnly || config.ReadsOnlyMetadata(selector) {
		return selector.Matches
	}
	return func(obj runtime.Object) (bool, error) {
		if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
			return false, errOnlyMetadata // The proof then cannot leave the object out, and may end in a list.
		}
		return selector.Matches(obj)
	}
}

// SetShardSelector implements cache.SharedInformer as of client-go v0.38.
func (i *Informer) SetShardSelector(selector sharding.Selector) error {
	if selector == nil {
		selector = sharding.Everything()
	}
	d := &i.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	if d.session != nil {
		return errStarted
	}
	phase, _ := d.machine.Reload()
	d.shard = ownShard{selector, d.spec.Shard}
	d.setSpecLocked(d.spec)
	if r := d.reload; r != nil {
		r.spec = d.shard.apply(r.spec)
		if phase != watchset.NoReload {
			d.stepLocked(r.proposalLocked()) // The new state machine has not heard of the reload.
		}
	}
	return nil
}
