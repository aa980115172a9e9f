package run

import (
	"bytes"
	"runtime"
)

// goroutineID reads the number in "goroutine 42 [running]:". Handlers are given
// no context, so nothing else can tell that a call comes from one.
func goroutineID() string {
	var buffer [40]byte
	header := buffer[:runtime.Stack(buffer[:], false)]
	id, _, _ := bytes.Cut(bytes.TrimPrefix(header, []byte("goroutine ")), []byte(" "))
	return string(id)
}

// ClientGoCache begins the name of every function in client-go's cache package.
const ClientGoCache = "k8s.io/client-go/tools/cache."

// FindCaller returns the innermost frame, from the caller's outwards, whose
// function has a matching name.
func FindCaller(match func(function string) bool) (runtime.Frame, bool) {
	var pcs [128]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); match(frame.Function) {
			return frame, true
		}
	}
	return runtime.Frame{}, false
}
