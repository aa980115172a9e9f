package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/safeinformer/safeinformer/factory"
)

// shard is the value of --shard. The zero value is everything.
type shard struct{ index, count int }

func (s *shard) parse(text string) error {
	before, after, _ := strings.Cut(text, "/")
	index, badIndex := strconv.Atoi(before)
	count, badCount := strconv.Atoi(after)
	if badIndex != nil || badCount != nil || index < 0 || index >= count {
		return errors.New("want INDEX/COUNT with an index from 0 to COUNT-1, such as 0/3")
	}
	*s = shard{index, count}
	return nil
}

// option shards by namespace, which keeps each child with its cactus.
func (s shard) option() factory.Option {
	return factory.WithShard(s.index, max(s.count, 1), factory.ByNamespace)
}

// lease returns the name of the Lease that the replicas of this shard compete for.
func (s shard) lease(name string) string {
	if s.count <= 1 {
		return name
	}
	return fmt.Sprint(name, "-", s.index)
}
