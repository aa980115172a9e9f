package leader_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func TestAnEmptyNamespaceIsThePodsOwn(t *testing.T) {
	before := *leader.PodNamespaceFile
	defer func() { *leader.PodNamespaceFile = before }()
	*leader.PodNamespaceFile = filepath.Join(t.TempDir(), "namespace")
	expectError(t, "WriteFile", os.WriteFile(*leader.PodNamespaceFile, []byte("garden\n"), 0o600), nil)

	for name, build := range map[string]func(*link, string) (*leader.Elector, error){
		"New": func(l *link, namespace string) (*leader.Elector, error) {
			return leader.New(l.config(), leader.Config{Namespace: namespace, Name: "lock"})
		},
		"NewWithLock": func(l *link, namespace string) (*leader.Elector, error) {
			return leader.NewWithLock(l.lock(namespace, "lock", "a"), leader.Config{})
		},
	} {
		for given, want := range map[string]string{"": "garden", "desert": "desert"} {
			inWorld(t, func(w *world) {
				e, err := build(&link{world: w}, given)
				if err != nil {
					w.Fatal(err)
				}
				expectError(w, name, e.Run(w.Context(), func(context.Context) error { return nil }), nil)
				expect(w, name, w.lease.Namespace, want)
			})
		}
	}
}
