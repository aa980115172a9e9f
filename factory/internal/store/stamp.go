package store

import (
	"unsafe"

	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/internal/object"
)

// packedStamp is a stamp in three words rather than four, since there is one for each object.
type packedStamp struct {
	uid, version       *byte
	uidLen, versionLen uint32
}

func pack(s object.Stamp) packedStamp {
	return packedStamp{unsafe.StringData(string(s.UID)), unsafe.StringData(s.Version), uint32(len(s.UID)), uint32(len(s.Version))}
}

func (p packedStamp) unpack() object.Stamp {
	return object.Stamp{UID: types.UID(unsafe.String(p.uid, p.uidLen)), Version: unsafe.String(p.version, p.versionLen)}
}
