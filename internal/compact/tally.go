package compact

import (
	"reflect"
	"sync/atomic"
)

// Tally counts a store's encoded objects and their bytes, with each base once. The objects of one [Encoder]
// go in one tally only. Calls of Add and Remove must not overlap, and Totals may be called at any time.
type Tally struct{ objects, bytes atomic.Int64 }

var objectSize, baseSize = int(reflect.TypeFor[Object]().Size()), int(reflect.TypeFor[base]().Size())

// Add does nothing unless held is an [*Object].
func (t *Tally) Add(held any) { t.count(held, 1) }

// Remove undoes Add.
func (t *Tally) Remove(held any) { t.count(held, -1) }

func (t *Tally) count(held any, sign int) {
	o, encoded := held.(*Object)
	if !encoded {
		return
	}
	size := objectSize + len(o.packed)
	if o.head != o.base.head {
		size += len(o.head)
	}
	for b := o.base; b != nil; b = b.root {
		before := b.users
		if b.users += sign; before > 0 && b.users > 0 {
			break
		}
		size += baseSize + len(b.data) + len(b.head)
	}
	t.objects.Add(int64(sign))
	t.bytes.Add(int64(sign * size))
}

// Totals returns how many objects there are, and their bytes.
func (t *Tally) Totals() (objects int, bytes int64) { return int(t.objects.Load()), t.bytes.Load() }
