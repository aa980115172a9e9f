package wire

import "hash/maphash"

// longestString is the longest that a table takes, since it keeps each alive for a while.
const longestString = 256

var stringSeed = maphash.MakeSeed()

// text compares contents, so no hash can make it give the wrong string.
func (t *Table) text(encoded []byte) string {
	if len(encoded) <= 1 || len(encoded) > longestString {
		return string(encoded)
	}
	hash := maphash.Bytes(stringSeed, encoded)
	if known := t.strings.find(hash, func(known *string) bool { return *known == string(encoded) }); known != nil {
		return *known
	}
	text := string(encoded)
	t.strings.add(hash, text)
	return text
}

// boxedText also saves the allocation that putting a string into an interface takes.
func (t *Table) boxedText(encoded []byte) any {
	if len(encoded) == 0 || len(encoded) > longestString {
		return string(encoded)
	}
	hash := maphash.Bytes(stringSeed, encoded)
	if known := t.boxed.find(hash, func(known *any) bool { return (*known).(string) == string(encoded) }); known != nil {
		return *known
	}
	var boxed any = string(encoded)
	t.boxed.add(hash, boxed)
	return boxed
}
