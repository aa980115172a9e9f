package wire

import "hash/maphash"

// longestString is the longest that goes into a stringTable, whose array would keep it alive.
const longestString = 256

// stringTable compares contents, so no hash can make it give the wrong string.
type stringTable struct {
	recent  []stringSlot
	repeats repeats[string, string]
}

type stringSlot struct {
	text string
	// boxed is text as unstructured objects hold it, or nil.
	boxed any
	mark  uint32
}

var stringSeed = maphash.MakeSeed()

func (t *stringTable) growTo(slots int) {
	if len(t.recent) >= slots {
		return
	}
	old := t.recent
	t.recent = make([]stringSlot, slotsFor(slots))
	for _, slot := range old {
		if slot.text != "" {
			t.recent[maphash.String(stringSeed, slot.text)&uint64(len(t.recent)-1)] = slot
		}
	}
}

func (t *stringTable) slotFor(text []byte) *stringSlot {
	slot := &t.recent[maphash.Bytes(stringSeed, text)&uint64(len(t.recent)-1)]
	if slot.text != string(text) {
		known, found := t.repeats.current[string(text)]
		if found {
			*slot = stringSlot{text: known, mark: t.repeats.mark()}
			return slot
		}
		if known, found = t.repeats.previous[string(text)]; !found {
			*slot = stringSlot{text: string(text)}
			return slot
		}
		*slot = stringSlot{text: known}
	}
	if slot.mark != t.repeats.mark() {
		slot.mark = t.repeats.mark()
		t.repeats.put(slot.text, slot.text)
	}
	return slot
}

func (t *stringTable) get(text []byte) string {
	if len(text) <= 1 || len(text) > longestString {
		return string(text)
	}
	return t.slotFor(text).text
}

// getBoxed also saves the allocation that putting a string into an interface takes.
func (t *stringTable) getBoxed(text []byte) any {
	if len(text) == 0 || len(text) > longestString {
		return string(text)
	}
	slot := t.slotFor(text)
	if slot.boxed == nil {
		slot.boxed = slot.text
	}
	return slot.boxed
}
