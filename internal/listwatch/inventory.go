package listwatch

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/source"
)

// metadataPageSize is large because a further page may have to be read from etcd.
const metadataPageSize = 5000

// inventory is the names and stamps of what the server held at one version.
type inventory struct {
	version string
	stamps  map[string]object.Stamp
	// filtered says that the sink lacks the objects that a filter has rejected.
	filtered bool
	// differing are keys on which the sink disagreed when last compared.
	differing []string
}

// takeInventory lists the metadata of the objects that are kept. first has the limit and the version.
func (r *requester) takeInventory(ctx context.Context, src source.Source, first metav1.ListOptions, c *converter) (*inventory, error) {
	release, err := r.tuner.get().Lists.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	target := &inventory{filtered: c.options.Filter != nil}
	var skipped sets.Set[uint64]
	target.version, err = eachPage(ctx, first, func(ctx context.Context, page metav1.ListOptions) (metav1.ListMeta, int, error) {
		if page.Continue == "" {
			target.stamps, skipped = map[string]object.Stamp{}, sets.Set[uint64]{}
		}
		position, err := r.readExtraPage(ctx, src.ListMetadata, r.selecting(page), func(item source.Payload) error {
			obj, metadata, err := decodeWithMetadata(item)
			if err != nil {
				return err
			}
			key := cache.MetaObjectToName(metadata).String()
			// The quarantine has the objects that cannot be decoded, kept or not.
			if kept, err := c.options.InShard(obj); kept || err != nil || c.quarantine.get(key) != nil {
				target.stamps[key] = object.StampOf(metadata)
			} else {
				skipped.Insert(hashString(key))
			}
			return nil
		})
		return position, len(target.stamps) + len(skipped), err
	})
	return target, err
}

// matches reports whether the sink and the quarantine hold exactly the inventory.
func (target *inventory) matches(c *contents) bool {
	// This runs after every event, so it looks at the whole sink only when the last
	// known difference is gone.
	for ; len(target.differing) > 0; target.differing = target.differing[1:] {
		if target.differs(c, target.differing[0]) {
			return false
		}
	}
	target.differing = target.differences(c)
	return len(target.differing) == 0
}

// differences returns the keys on which the sink disagrees, some of them twice.
func (target *inventory) differences(c *contents) []string {
	keys := slices.AppendSeq(c.sink.Keys(), maps.Keys(c.quarantine.all()))
	keys = slices.AppendSeq(keys, maps.Keys(target.stamps))
	return slices.DeleteFunc(keys, func(key string) bool { return !target.differs(c, key) })
}

func (target *inventory) differs(c *contents, key string) bool {
	item, stored := c.sink.Get(key)
	if bad := c.quarantine.get(key); bad != nil {
		item.Stamp, stored = bad.stamp, true
	}
	stamp, listed := target.stamps[key]
	if target.filtered && listed && !stored {
		// If the watch has passed this version, the filter has seen it.
		return !Reached(c.resume.applied(), stamp.Version)
	}
	return stored != listed || item.Stamp != stamp
}
