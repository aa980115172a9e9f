package listwatch

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// metadataPageSize is large because a further page may have to be read from etcd.
const metadataPageSize = 5000

// inventory is the names and stamps of what the server held at one version.
type inventory struct {
	version string
	stamps  map[string]Stamp
	// differing are keys on which the sink disagreed when last compared.
	differing []string
}

// takeInventory makes a consistent list of metadata, without the objects that are not kept.
func (p *parts) takeInventory(ctx context.Context, source Source) (*inventory, error) {
	target, r := &inventory{}, &p.requests
	var skipped sets.Set[uint64]
	var err error
	target.version, err = eachPage(ctx, metav1.ListOptions{Limit: metadataPageSize}, func(ctx context.Context, page metav1.ListOptions) (metav1.ListMeta, int, error) {
		if page.Continue == "" {
			target.stamps, skipped = map[string]Stamp{}, sets.Set[uint64]{}
		}
		position, err := r.readOwnPage(ctx, source.listMetadata, r.consistent(page), func(item payload) error {
			obj, metadata, err := decodeWithMetadata(item)
			if err != nil {
				return err
			}
			key := cache.MetaObjectToName(metadata).String()
			// The quarantine has the objects that cannot be decoded, kept or not.
			if kept, err := p.options.keeps(obj); kept || err != nil || p.writer.quarantine.get(key) != nil {
				target.stamps[key] = StampOf(metadata)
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
	differs := func(key string) bool {
		item, stored := c.sink.Get(key)
		if bad := c.quarantine.get(key); bad != nil {
			item.Stamp, stored = bad.stamp, true
		}
		stamp, listed := target.stamps[key]
		return stored != listed || item.Stamp != stamp
	}
	// This runs after every event, so it looks at the whole sink only when the last
	// known difference is gone.
	for ; len(target.differing) > 0; target.differing = target.differing[1:] {
		if differs(target.differing[0]) {
			return false
		}
	}
	keys := slices.AppendSeq(c.sink.Keys(), maps.Keys(c.quarantine.all()))
	for _, key := range slices.AppendSeq(keys, maps.Keys(target.stamps)) {
		if differs(key) {
			target.differing = append(target.differing, key)
		}
	}
	return len(target.differing) == 0
}
