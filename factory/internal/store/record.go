package store

import (
	"unsafe"

	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// record is a stored object, and the stamp that it came with. The stamp's two strings are held
// with short lengths, which makes a record no larger than the object's entries in client-go's store.
type record struct {
	object             any
	uid, version       *byte
	uidLen, versionLen uint32
}

func newRecord(item listwatch.Item) record {
	uid, version := string(item.Stamp.UID), item.Stamp.Version
	return record{item.Object, unsafe.StringData(uid), unsafe.StringData(version), uint32(len(uid)), uint32(len(version))}
}

func (r record) stamp() listwatch.Stamp {
	return listwatch.Stamp{UID: types.UID(unsafe.String(r.uid, r.uidLen)), Version: unsafe.String(r.version, r.versionLen)}
}
