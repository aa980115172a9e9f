package factory_test

import (
	"testing"
)

// Some programs write the server's reply into the store, to read their own writes.
func TestTheStatusCountsWhatAProgramWritesToTheStore(t *testing.T) {
	bubble(t, func(f *fixture) {
		store := f.informer.GetStore()
		expectObjects := func(after string, want int) {
			f.Helper()
			if counted, stored := f.status().Objects, len(store.List()); counted != want || stored != want {
				f.Errorf("after %s the status counts %d objects and the store has %d, want %d", after, counted, stored, want)
			}
		}
		f.sync()

		must(f.T, store.Update(cactus("c", 1)))
		expectObjects("the program's update", 3)
		f.server.Put("c", 1)
		expectObjects("the server's add", 3)
		f.server.Delete("c")
		expectObjects("the server's delete", 2)

		must(f.T, store.Delete(f.get("b")))
		expectObjects("the program's delete", 1)
		f.server.Delete("b")
		expectObjects("the server's delete of the same", 1)
	})
}
