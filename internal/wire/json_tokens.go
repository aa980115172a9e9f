package wire

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth is where deeper nesting is left to client-go, which has its own limit.
const maxDepth = 1000

// tokens reads one JSON value that is all in memory, and checks its syntax. After
// a method has returned false, the position means nothing.
type tokens struct {
	data  []byte
	pos   int
	depth int
	// unescaped holds the last string, if that is not in data as it is.
	unescaped []byte
}

// next skips white space and returns the byte after it, or 0 at the end.
func (t *tokens) next() byte {
	for ; t.pos < len(t.data); t.pos++ {
		if c := t.data[t.pos]; c > ' ' || !isSpace(c) {
			return c
		}
	}
	return 0
}

func (t *tokens) accept(c byte) bool {
	if t.next() != c {
		return false
	}
	t.pos++
	return true
}

// keyword consumes word if that starts at pos, and otherwise nothing.
func (t *tokens) keyword(word string) bool {
	if rest := t.data[t.pos:]; len(rest) < len(word) || string(rest[:len(word)]) != word {
		return false
	}
	t.pos += len(word)
	return true
}

// open enters an object or array, and tells whether it has a first element.
func (t *tokens) open(opening, closing byte) (more, ok bool) {
	if t.depth == maxDepth || !t.accept(opening) {
		return false, false
	}
	if t.accept(closing) {
		return false, true
	}
	t.depth++
	return true, true
}

// another follows each element, and tells whether there is one more.
func (t *tokens) another(closing byte) (more, ok bool) {
	c := t.next()
	t.pos++
	if c == ',' {
		return true, true
	}
	t.depth--
	return false, c == closing
}

// key consumes a member's name and colon. The name is valid until the next string is read.
func (t *tokens) key() ([]byte, bool) {
	name, ok := t.text()
	return name, ok && t.accept(':')
}

// plainUntil returns the index of the first byte from i on that is a quote, a
// backslash or a control character, or has one of the bits in also.
func plainUntil(data []byte, i int, also uint64) int {
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		// Subtracting sets the high bit of a byte that is too small. The borrow can
		// spoil only later bytes. Flipping one bit puts the quote next to the controls.
		small := ((word ^ lowBits*0x02) - lowBits*0x21) | ((word ^ lowBits*'\\') - lowBits)
		if found := (small&^word | word&also) & highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' && data[i]&byte(also) == 0 {
		i++
	}
	return i
}

// text consumes a string. The result is valid until the next string is read.
func (t *tokens) text() ([]byte, bool) {
	if !t.accept('"') {
		return nil, false
	}
	start, end := t.pos, plainUntil(t.data, t.pos, highBits)
	if end < len(t.data) && t.data[end] == '"' {
		t.pos = end + 1
		return t.data[start:end], true
	}
	return t.unescape(end)
}

// unescape reads the rest of a string that is plain up to end. Like client-go, it
// replaces invalid UTF-8 and lone surrogates.
func (t *tokens) unescape(end int) ([]byte, bool) {
	text := t.unescaped[:0]
	for ; end < len(t.data); end = plainUntil(t.data, t.pos, highBits) {
		text = append(text, t.data[t.pos:end]...)
		var r rune
		var size int
		switch c := t.data[end]; {
		case c == '"':
			t.unescaped, t.pos = text, end+1
			return text, true
		case c == '\\':
			r, size = escape(t.data[end:])
		case c >= utf8.RuneSelf:
			r, size = utf8.DecodeRune(t.data[end:])
		}
		if size == 0 {
			break
		}
		if t.pos = end + size; utf16.IsSurrogate(r) {
			low, size := escape(t.data[t.pos:])
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				t.pos += size
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return nil, false
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape reads the escape that data starts with. Its size is 0 if there is none.
func escape(data []byte) (r rune, size int) {
	switch {
	case len(data) < 2 || data[0] != '\\':
	case shortEscapes[data[1]] != 0:
		return rune(shortEscapes[data[1]]), 2
	case data[1] == 'u' && len(data) >= 6:
		if code, err := strconv.ParseUint(string(data[2:6]), 16, 16); err == nil {
			return rune(code), 6
		}
	}
	return 0, 0
}

func (t *tokens) skipText() bool {
	if !t.accept('"') {
		return false
	}
	for data, i := t.data, t.pos; ; {
		if i = plainUntil(data, i, 0); i < len(data) && data[i] == '"' {
			t.pos = i + 1
			return true
		}
		_, size := escape(data[i:])
		if i += size; size == 0 {
			return false
		}
	}
}

// number consumes a number, which starts at pos.
func (t *tokens) number() ([]byte, bool) {
	start := t.pos
	t.either('-', '-')
	ok := t.either('0', '0') || t.digits()
	if ok && t.either('.', '.') {
		ok = t.digits()
	}
	if ok && t.either('e', 'E') {
		t.either('+', '-')
		ok = t.digits()
	}
	return t.data[start:t.pos], ok
}

func (t *tokens) either(a, b byte) bool {
	if t.pos == len(t.data) || t.data[t.pos] != a && t.data[t.pos] != b {
		return false
	}
	t.pos++
	return true
}

func (t *tokens) digits() bool {
	start := t.pos
	for t.pos < len(t.data) && t.data[t.pos]-'0' < 10 {
		t.pos++
	}
	return t.pos > start
}

// raw consumes any value, and returns it as it was written.
func (t *tokens) raw() ([]byte, bool) {
	t.next()
	start := t.pos
	if !t.skip() {
		return nil, false
	}
	return t.data[start:t.pos], true
}

// endOfContainer returns where the object or array at pos ends, or -1. It checks no syntax.
func (t *tokens) endOfContainer() int {
	opening := t.data[t.pos]
	s := scanner{open: opening, close: opening + 2, depth: 1} // That is the closing bracket.
	if size := s.scan(t.data[t.pos+1:]); size >= 0 {
		return t.pos + 1 + size
	}
	return -1
}

// drop is skip for a field that is not kept, whose inside need not be valid.
func (t *tokens) drop() bool {
	if first := t.next(); first != '{' && first != '[' {
		return t.skip()
	}
	end := t.endOfContainer()
	t.pos = max(t.pos, end)
	return end >= 0
}

func (t *tokens) skip() bool {
	switch t.next() {
	case '"':
		return t.skipText()
	case '{':
		more, ok := t.open('{', '}')
		for ; more; more, ok = t.another('}') {
			if !t.skipText() || !t.accept(':') || !t.skip() {
				return false
			}
		}
		return ok
	case '[':
		more, ok := t.open('[', ']')
		for ; more; more, ok = t.another(']') {
			if !t.skip() {
				return false
			}
		}
		return ok
	case 'n':
		return t.keyword("null")
	case 't':
		return t.keyword("true")
	case 'f':
		return t.keyword("false")
	default:
		_, ok := t.number()
		return ok
	}
}
