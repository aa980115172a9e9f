package compact

import (
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// Encoder encodes the objects of one store. It is safe for concurrent use. A nil one encodes nothing.
type Encoder struct {
	goType reflect.Type // of a pointer to an object
	plan   *plan
	bases  bases
	// proofs counts the objects that have been decoded again, and found equal to their deep copies.
	proofs atomic.Int32
	// doubted says that no number of proofs is enough: one has differed, or the deep copy is written by hand.
	doubted atomic.Bool
	// stopped is why no object is encoded, and declined why the latest single one was not.
	stopped  atomic.Pointer[string]
	declined atomic.Pointer[error]
	// declining says that no object has been encoded since.
	declining atomic.Bool
}

const (
	// enoughProofs is how many of an encoder's first objects are checked.
	enoughProofs = 4
	// maxWeight is far above what an API server sends, and keeps every size within 32 bits.
	maxWeight = 1 << 30
)

var (
	errMostlyText = errors.New("they are mostly text, which a deep copy shares and decoding would have to copy")
	errPacksBadly = errors.New("encoding would not halve them")
	errTooLarge   = errors.New("they are too large")
	errOwnCopy    = errors.New("their DeepCopyObject does not copy them field by field")
)

// NewEncoder returns one for objects of the example's type. If that cannot be encoded, it has stopped already.
func NewEncoder(example runtime.Object) *Encoder {
	e := &Encoder{goType: reflect.TypeOf(example)}
	var err error
	if _, ok := example.(metav1.Object); !ok || e.goType.Kind() != reflect.Pointer {
		err = errors.New("it is not a pointer to a struct with metadata")
	} else {
		e.plan, err = planOf(e.goType.Elem())
		e.doubted.Store(hasHandWrittenCopy(e.goType, sets.Set[reflect.Type]{}))
	}
	if err != nil {
		e.Stop(fmt.Sprintf("its type cannot be proved to decode equal: %v", err))
	}
	return e
}

// Stop makes the encoder decline every further object. The first reason stays.
func (e *Encoder) Stop(reason string) { e.stopped.CompareAndSwap(nil, &reason) }

// Encodes reports whether there is an encoder, and it has not stopped.
func (e *Encoder) Encodes() bool { return e != nil && e.stopped.Load() == nil }

// WhyNot returns why the encoder has stopped, or else why it last declined an object, or else "".
func (e *Encoder) WhyNot() string {
	if reason := e.stopped.Load(); reason != nil {
		return *reason
	}
	if err := e.declined.Load(); err != nil {
		return (*err).Error()
	}
	return ""
}

// Decline notes why an object is not encoded.
func (e *Encoder) Decline(reason error) {
	if e != nil {
		e.declined.Store(new(reason))
		e.declining.Store(true)
	}
}

// Declining reports whether the latest object was declined, so that the next is likely to be.
func (e *Encoder) Declining() bool { return e.declining.Load() }

// Encode returns nil for an object that is better held as it is. It neither keeps nor changes obj.
func (e *Encoder) Encode(obj any) *Object {
	if !e.Encodes() {
		return nil
	}
	encoded, err := e.encode(obj)
	if err != nil {
		e.Decline(err)
	} else if e.declining.Load() {
		e.declining.Store(false)
	}
	return encoded
}

func (e *Encoder) encode(obj any) (*Object, error) {
	if reflect.TypeOf(obj) != e.goType || layout.OfInterface(obj).IsNil() {
		return nil, fmt.Errorf("a transform has made a %T of them", obj)
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	metadata := obj.(metav1.Object)
	w.ofHead = append(w.ofHead[:0], w.writer.head(metadata.GetNamespace(), metadata.GetLabels())...)
	if err := w.writer.flatten(e.plan, layout.OfInterface(obj)); err != nil {
		return nil, err
	}
	weight := w.writer.weight
	switch {
	case weight.total() > maxWeight:
		return nil, errTooLarge
	case weight.text+weight.binary/4 > weight.structure+1024:
		return nil, errMostlyText
	}

	o := &Object{size: uint32(len(w.writer.flat)), weight: uint32(weight.total())}
	var err error
	if generateName := metadata.GetGenerateName(); generateName == "" {
		err = e.packAlone(o, w)
	} else {
		err = e.packInFamily(o, w, familyOf(metadata.GetNamespace(), generateName))
	}
	if err != nil {
		return nil, err
	}
	if o.head = o.base.head; string(o.head) != string(w.ofHead) {
		o.head = head(w.ofHead)
	}
	if e.proofs.Load() < enoughProofs || e.doubted.Load() {
		// A reader of a cache that is not encoded gets what this method returns.
		if !reflect.DeepEqual(o.Decode(), obj.(runtime.Object).DeepCopyObject()) {
			e.doubted.Store(true)
			return nil, errOwnCopy
		}
		e.proofs.Add(1)
	}
	return o, nil
}

// packAlone packs the workspace's flat form against the root.
func (e *Encoder) packAlone(o *Object, w *workspace) error {
	flat := w.writer.flat
	root := e.bases.rootFor(e.plan, flat)
	packed := w.packer.pack(layout.Bytes(root.data), flat)
	if len(packed) > len(flat)/3 {
		e.bases.noteMisfit()
	}
	if len(packed) > o.Weight()/2 {
		return errPacksBadly
	}
	o.base, o.packed = root, string(packed)
	return nil
}

// packInFamily packs the workspace's flat form against the family's base, or else makes it the family's next.
func (e *Encoder) packInFamily(o *Object, w *workspace, f family) error {
	flat := w.writer.flat
	if b := e.bases.of(f); b != nil && b.suits(len(flat)) {
		if packed := w.packer.pack(b.flat(&w.ofBase), flat); len(packed) <= len(flat)/3 {
			o.base, o.packed = b, string(packed)
			return nil
		}
	}
	if err := e.packAlone(o, w); err != nil {
		return err
	}
	o.base, o.packed = &base{plan: e.plan, id: lastBaseID.Add(1), root: o.base, data: o.packed, size: len(flat), head: head(w.ofHead)}, ""
	e.bases.set(f, o.base)
	return nil
}
