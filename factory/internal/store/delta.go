package store

// DeltaType is what happened to an object.
type DeltaType uint8

// The last three are deletes, and say why.
const (
	Added DeltaType = iota
	Updated
	// Deleted means that a watch reported the deletion.
	Deleted
	// Unlisted means that a list no longer has the object: its deletion was missed.
	Unlisted
	// LeftScope means that a reload took the object out, or that its stream no longer keeps it. It may well still exist.
	LeftScope
)

// IsDelete reports whether the object is no longer stored.
func (t DeltaType) IsDelete() bool { return t >= Deleted }

// Delta is a change to one object. Old and Object may each be a *compact.Object, and Object a compact.Fresh.
type Delta struct {
	Key string
	// Old is what an update replaced.
	Old any
	// Object is the new object or, for a delete, its last known state.
	Object any
	Type   DeltaType
	// Initial marks an add from the first sync, or from a late handler's replay.
	Initial bool
}
