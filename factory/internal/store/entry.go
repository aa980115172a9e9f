package store

import (
	"unsafe"

	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/internal/object"
)

// entry is what is kept of a record: its object, and the stamp that it came with. The stamp's two strings are held
// with short lengths, which makes an entry no larger than the object's entries in client-go's store.
type entry struct {
	object             any
	uid, version       *byte
	uidLen, versionLen uint32
}

func newEntry(item object.Record) entry {
	uid, version := string(item.Stamp.UID), item.Stamp.Version
	return entry{item.Object, unsafe.StringData(uid), unsafe.StringData(version), uint32(len(uid)), uint32(len(version))}
}

func (e entry) stamp() object.Stamp {
	return object.Stamp{UID: types.UID(unsafe.String(e.uid, e.uidLen)), Version: unsafe.String(e.version, e.versionLen)}
}
