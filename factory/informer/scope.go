package informer

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// ErrOutOfScope is wrapped by the error of a [WaitForWrite] whose object the informer does not keep.
var ErrOutOfScope = sharedinformer.ErrOutOfScope

// InScope reports whether a lister's "not found" for key means that the server has no such
// object, or none that the informer's selectors match. It makes no request.
//
// It is false before the first sync, and if the key's namespace is not read, or is optional and
// refused. It is false for a key that is set aside as a bad object, or that a filter or a shard keeps
// out. It is false for a key that a reload has taken out, until the object comes back or there is a
// later list that would have it. That includes a key that a new server lacks, since the old one still has it.
//
// A shard by UID cannot tell from a key whose it is. There, a key that is not stored is in scope only
// if it is among the latest deletions, and another shard may have a new object of that name. The same
// holds for a namespace whose keys did not fit among the 262,144 that are remembered as kept out.
//
// A reload may come between this and a read, so ask both before and after the read.
// For an informer that is not from this module, it logs that and returns false.
func InScope(i cache.SharedInformer, key string) bool {
	own, err := unwrap(i)
	if err != nil {
		utilruntime.HandleErrorWithContext(context.Background(), err, "informer.InScope cannot tell", "key", key)
		return false
	}
	if view, ok := sharedinformer.UnwrapView(i.(cache.SharedIndexInformer)); ok {
		return view.InScope(key)
	}
	return own.InScope(key)
}

// WaitForWrite returns nil once the informer's store shows a write, or something later.
// written is the server's reply to a create, an update or a patch. It does not wait for handlers.
//
// It makes no request, unless only the server can tell whether the write will arrive: under a
// field selector, on a caller's ListerWatcher, or without numbered versions. Then, after a
// second, it proves that one stream fresh. On a fake it relists at once.
//
// If the object is out of the informer's scope, the error is [ErrOutOfScope], which comes once no earlier
// version of it is stored. Where only the server knows the scope, such an object looks like one
// that has been deleted since, and is no error. The wait also fails if ctx ends, or the informer
// is not running.
func WaitForWrite(ctx context.Context, i cache.SharedInformer, written metav1.Object) error {
	return waitFor(ctx, i, "write", written, (*sharedinformer.Informer).WaitForWrite)
}

// WaitForDelete is [WaitForWrite] for a delete that has succeeded. deleted is the object as it
// was last read or written. The wait is over when the store lacks it, has another object of that
// name, or shows its deletionTimestamp, as while it has finalizers. An object that is out of scope,
// and so is not stored, is no error.
func WaitForDelete(ctx context.Context, i cache.SharedInformer, deleted metav1.Object) error {
	return waitFor(ctx, i, "deletion", deleted, (*sharedinformer.Informer).WaitForDelete)
}

func waitFor(ctx context.Context, i cache.SharedInformer, what string, obj metav1.Object, wait func(*sharedinformer.Informer, context.Context, metav1.Object) error) error {
	own, err := unwrap(i)
	if v := reflect.ValueOf(obj); err == nil && (obj == nil || (v.Kind() == reflect.Pointer && v.IsNil()) || obj.GetName() == "") {
		err = errors.New("the object is nil, or has no name")
	}
	if err == nil {
		err = own.CheckType(obj)
	}
	if err != nil {
		return fmt.Errorf("wait for a %s: %w", what, err)
	}
	if err := wait(own, ctx, obj); err != nil {
		return fmt.Errorf("wait for the %s of %s %s: %w", what, own.Name(), cache.MetaObjectToName(obj), err)
	}
	return nil
}

func unwrap(i cache.SharedInformer) (*sharedinformer.Informer, error) {
	indexed, _ := i.(cache.SharedIndexInformer)
	own, ok := sharedinformer.Unwrap(indexed)
	if !ok {
		return nil, fmt.Errorf("the informer is a %T, and not one of safeinformer's", i)
	}
	return own, nil
}
