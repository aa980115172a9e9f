package wire

import "encoding/binary"

// scanner finds the end of a JSON object, array or string, a piece at a time.
// It follows only strings and one kind of bracket. That is exact for valid JSON,
// and decoding rejects the rest.
type scanner struct {
	open, close       byte
	depth             int
	inString, escaped bool
}

// scan returns the length of the part of data that ends the value, or -1.
func (s *scanner) scan(data []byte) int {
	for i := 0; i < len(data); {
		i += s.skipWords(data[i:])
		for stop := min(i+8, len(data)); i < stop; i++ {
			c, escaped := data[i], s.escaped
			s.escaped = c == '\\' && !escaped
			switch {
			case c == '"' && !escaped:
				s.inString = !s.inString
				if s.depth == 0 && !s.inString {
					return i + 1
				}
			case s.inString:
			case c == s.open:
				s.depth++
			case c == s.close:
				if s.depth--; s.depth == 0 {
					return i + 1
				}
			}
		}
	}
	return -1
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// matching has a 1 in each byte where word equals pattern, and a 0 in the others.
func matching(word, pattern uint64) uint64 {
	x := word ^ pattern
	return ^((x&^highBits + ^uint64(highBits)) | x) >> 7 & lowBits
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// skipWords advances eight bytes at a time, without a branch that depends on
// where the strings and brackets are. It stops before a word that has an escaped
// backslash or that might end the value, and returns how far it got.
//
// Multiplying by lowBits puts in each byte the sum of the bytes up to it.
func (s *scanner) skipWords(data []byte) int {
	opens, closes, depth := lowBits*uint64(s.open), lowBits*uint64(s.close), uint64(s.depth)
	inString, escapesNext := oneIf(s.inString), oneIf(s.escaped)
	i := 0
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		backslashes := matching(word, lowBits*'\\')
		escaped := backslashes<<8 | escapesNext
		// A byte is in a string if an odd number of quotes lead up to it.
		quoted := (matching(word, lowBits*'"')&^escaped + inString) * lowBits
		closed := (matching(word, closes) &^ quoted) * lowBits >> 56
		if closed >= depth || backslashes&escaped != 0 {
			break
		}
		depth += (matching(word, opens)&^quoted)*lowBits>>56 - closed
		inString, escapesNext = quoted>>56&1, backslashes>>56
	}
	s.depth, s.inString, s.escaped = int(depth), inString == 1, escapesNext == 1
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// peek skips white space and returns the next byte. Space before a frame is not
// part of it, so that a server may send any amount to keep a connection alive.
func (r *reader) peek() (byte, error) {
	for {
		if r.pos == len(r.window) {
			if err := r.fill(); err != nil {
				return 0, err
			}
		}
		if c := r.window[r.pos]; !isSpace(c) {
			return c, nil
		}
		if r.pos++; r.pos == 1 {
			r.release()
		}
	}
}

// accept consumes the next byte if it is c.
func (r *reader) accept(c byte) (bool, error) {
	next, err := r.peek()
	if err != nil || next != c {
		return false, err
	}
	r.pos++
	return true, nil
}

func (r *reader) expect(c byte) error {
	ok, err := r.accept(c)
	if err == nil && !ok {
		return malformed("expected %q at byte %d of the JSON", c, r.offset())
	}
	return err
}

// value consumes a JSON value without checking it. The result is valid until
// the next read, and ends at pos.
func (r *reader) value() ([]byte, error) {
	first, err := r.peek()
	if err != nil {
		return nil, err
	}
	start := r.pos
	r.pos++
	var s scanner
	switch first {
	case '{':
		s = scanner{open: '{', close: '}', depth: 1}
	case '[':
		s = scanner{open: '[', close: ']', depth: 1}
	case '"':
		s = scanner{inString: true}
	case ',', ':', '}', ']':
		return nil, malformed("expected a value at byte %d of the JSON", r.offset()-1)
	default:
		return r.literal(start)
	}
	for {
		if n := s.scan(r.window[r.pos:]); n >= 0 {
			r.pos += n
			return r.window[start:r.pos], nil
		}
		r.pos = len(r.window)
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

func (r *reader) literal(start int) ([]byte, error) {
	for ; ; r.pos++ {
		if err := r.need(1); err != nil {
			return nil, err
		}
		if c := r.window[r.pos]; c == ',' || c == '}' || c == ']' || isSpace(c) {
			return r.window[start:r.pos], nil
		}
	}
}

// key consumes a member's name and colon, and returns where the quoted name is.
func (r *reader) key() (start, end int, err error) {
	if next, err := r.peek(); err != nil || next != '"' {
		return 0, 0, r.expect('"')
	}
	name, err := r.value()
	if err != nil {
		return 0, 0, err
	}
	end = r.pos
	return end - len(name), end, r.expect(':')
}

// sequence consumes an object or array, calling element to consume each part.
func (r *reader) sequence(opening, closing byte, element func() error) error {
	if err := r.expect(opening); err != nil {
		return err
	}
	for first := true; ; first = false {
		if done, err := r.accept(closing); done || err != nil {
			return err
		}
		if !first {
			if err := r.expect(','); err != nil {
				return err
			}
		}
		if err := element(); err != nil {
			return err
		}
	}
}
