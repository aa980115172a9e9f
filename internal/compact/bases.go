package compact

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// base is the flat form of an object, against which others are packed.
type base struct {
	plan *plan
	// id stands for a packed base where a pointer would keep it alive.
	id uint64
	// data is packed against root. A root has none itself, and is not packed.
	root *base
	data string
	size int // unpacked
	// head is that of the object, for siblings to share.
	head head
	// users counts the objects and bases in a [Tally] that are packed against this one.
	users int
}

var lastBaseID atomic.Uint64

// unpackedBase is the last base that was needed. Siblings tend to come together, in a list or a rollout.
type unpackedBase struct {
	id   uint64
	flat []byte
}

// flat returns bytes that must not be written to, and are valid until the next use of last.
func (b *base) flat(last *unpackedBase) []byte {
	if b.root == nil {
		return layout.Bytes(b.data)
	}
	if last.id != b.id {
		*last = unpackedBase{b.id, unpack(last.flat, layout.Bytes(b.root.data), layout.Bytes(b.data), b.size)}
	}
	return last.flat
}

// suits reports whether an object of some flat size should be packed against b. One that has outgrown it, as a Pod
// does when it starts to run, makes a better base for its siblings. One that is far smaller would be slow to read.
func (b *base) suits(size int) bool { return size <= b.size+b.size/12 && b.size <= 2*size }

// family stands for the objects of one generateName in one namespace. A collision costs only memory.
type family uint64

var familySeed = maphash.MakeSeed()

func familyOf(namespace, generateName string) family {
	return family(maphash.Comparable(familySeed, [2]string{namespace, generateName}))
}

// bases finds the latest base of each family, and the latest root, for as long as any object needs them.
type bases struct {
	mu       sync.Mutex
	byFamily map[family]weak.Pointer[base]
	// sweepAt is the size at which byFamily is rid of the bases that have been freed.
	sweepAt int

	root weak.Pointer[base]
	// misfits counts the objects that the root has served badly. At patience it is replaced.
	misfits, patience int
}

func (all *bases) of(f family) *base {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byFamily[f].Value()
}

func (all *bases) set(f family, b *base) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byFamily) >= all.sweepAt {
		live := map[family]weak.Pointer[base]{}
		for f, b := range all.byFamily {
			if b.Value() != nil {
				live[f] = b
			}
		}
		all.byFamily, all.sweepAt = live, 2*len(live)+64
	}
	all.byFamily[f] = weak.Make(b)
}

// rootFor returns the root, or else makes one of flat.
func (all *bases) rootFor(p *plan, flat []byte) *base {
	all.mu.Lock()
	defer all.mu.Unlock()
	root := all.root.Value()
	if root == nil {
		root = &base{plan: p, data: string(flat), size: len(flat)}
		all.root = weak.Make(root)
	}
	return root
}

// noteMisfit gives up a root that may have been made from an odd object. It does so ever more seldom,
// since one object that is never updated is enough to keep an old root alive.
func (all *bases) noteMisfit() {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.misfits++; all.misfits > all.patience+32 {
		all.root, all.misfits, all.patience = weak.Pointer[base]{}, 0, 8*all.misfits
	}
}
