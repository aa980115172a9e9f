package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

var errEmbedded = fmt.Errorf("the embedded server shares a process with its store: %w", errors.ErrUnsupported)

// Kill ends kube-apiserver with no warning to its clients. etcd runs on.
func (s *Server) Kill() error {
	if s.kube == nil {
		return errEmbedded
	}
	s.api.kill()
	return nil
}

// Restart kills kube-apiserver if it is running, starts it on the same port and
// etcd, and waits until it is ready.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Kill(); err != nil {
		return err
	}
	return s.startAPIServer(ctx)
}

// Snapshot is a backup of one server's etcd. It is removed when that server stops.
type Snapshot struct{ file string }

// Snapshot backs etcd up while it runs. It needs etcdctl beside etcd, and otherwise
// fails with [ErrNoAssets].
func (s *Server) Snapshot(ctx context.Context) (Snapshot, error) {
	if s.kube == nil {
		return Snapshot{}, errEmbedded
	}
	snapshot := Snapshot{file: filepath.Join(s.dir, rand.Text()+".db")}
	return snapshot, s.runEtcdTool(ctx, "etcdctl", "--endpoints=http://"+s.kube.store.Address(), "snapshot", "save", snapshot.file)
}

// Restore kills kube-apiserver and etcd, and starts both on the snapshot. Resource
// versions go back to the snapshot's, and are then used a second time.
func (s *Server) Restore(ctx context.Context, snapshot Snapshot) error {
	if err := s.Kill(); err != nil {
		return err
	}
	s.kube.etcd.kill()
	if err := os.RemoveAll(filepath.Join(s.dir, "etcd")); err != nil {
		return err
	}
	tool := "etcdutl" // It took this job over in etcd 3.5.
	if !exists(s.kube.beside(tool)) {
		tool = "etcdctl"
	}
	if err := s.runEtcdTool(ctx, tool, append([]string{"snapshot", "restore", snapshot.file}, s.kube.memberFlags()...)...); err != nil {
		return err
	}
	if err := s.startEtcd(); err != nil {
		return err
	}
	return s.startAPIServer(ctx)
}

func (k *kube) beside(tool string) string { return filepath.Join(filepath.Dir(k.Etcd), tool) }

func (s *Server) runEtcdTool(ctx context.Context, tool string, args ...string) error {
	binary := s.kube.beside(tool)
	if !exists(binary) {
		return fmt.Errorf("there is no %s: %w", binary, ErrNoAssets)
	}
	if output, err := s.command(ctx, binary, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", tool, err, output)
	}
	return nil
}
