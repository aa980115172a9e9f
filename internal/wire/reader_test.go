package wire

import "testing"

func TestTheBufferGrowsOnlyWhileReadsFillIt(t *testing.T) {
	for _, c := range []struct{ piece, limit, want int }{
		{piece: 100, limit: MaxFrameBytes, want: initialBuffer},
		{piece: 3000, limit: MaxFrameBytes, want: 4 << 10},
		{piece: 1 << 20, limit: MaxFrameBytes, want: busyBuffer},
		{piece: 1 << 20, limit: 5000, want: 5000},
	} {
		in := reader{source: &pieces{make([]byte, 1<<20), c.piece}, limit: c.limit}
		for in.fill() == nil {
			in.pos = len(in.window)
			in.release()
		}
		if len(in.buffer) != c.want || in.offset() != 1<<20 {
			t.Errorf("%+v: read %d bytes, and the buffer has %d", c, in.offset(), len(in.buffer))
		}
	}
}
