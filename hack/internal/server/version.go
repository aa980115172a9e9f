package server

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// StreamsLists says whether the server should answer a streamed list. It goes by the
// versions of the binaries, so that a test can hold the server and a client to it.
func (s *Server) StreamsLists(ctx context.Context) (bool, error) {
	if s.kube == nil {
		return true, nil
	}
	api, err := s.versionOf(ctx, s.kube.APIServer)
	if err != nil {
		return false, err
	}
	etcd, err := s.versionOf(ctx, s.kube.Etcd)
	if err != nil {
		return false, err
	}
	// The WatchList feature gate was off by default in 1.33.
	enabled := (api.Minor() == 32 || api.Minor() >= 34) && !slices.Contains(s.kube.Flags, NoStreamingLists)
	// kube-apiserver trusts these versions of etcd to report the progress of a watch.
	reportsProgress := etcd.AtLeast(version.MustParse("3.5.13")) || etcd.Minor() == 4 && etcd.Patch() >= 31
	return enabled && reportsProgress, nil
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

func (s *Server) versionOf(ctx context.Context, binary string) (*version.Version, error) {
	output, err := s.command(ctx, binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w", binary, err)
	}
	return version.ParseGeneric(string(versionPattern.Find(output)))
}
