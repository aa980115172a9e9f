package main

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// tally is the controller's handler. It counts calls and bytes, and keeps the
// objects that it has been told of and not told the end of.
type tally struct {
	calls, bytes atomic.Int64

	mu    sync.Mutex
	alive map[types.UID]struct{}
}

func (t *tally) OnAdd(obj any, _ bool) { t.note(nil, obj) }

func (t *tally) OnUpdate(old, obj any) { t.note(old, obj) }

func (t *tally) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	t.note(obj, nil)
}

func (t *tally) note(old, current any) {
	t.calls.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if feature, ok := old.(*nfd.NodeFeature); ok {
		delete(t.alive, feature.UID)
	}
	if feature, ok := current.(*nfd.NodeFeature); ok {
		t.alive[feature.UID] = struct{}{}
	}
}

// compare returns how many objects the handler wrongly takes to be alive, and
// how many living ones it does not know.
func (t *tally) compare(living []nfd.NodeFeature) (ghosts, unknown int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range living {
		if _, known := t.alive[living[i].UID]; !known {
			unknown++
		}
	}
	return len(t.alive) - (len(living) - unknown), unknown
}

// dial counts the bytes that arrive on the wire, after compression.
func (t *tally) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return countingConn{Conn: conn, read: &t.bytes}, nil
}

type countingConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}
