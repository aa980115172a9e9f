package store

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// filing has keys by value, and knows under which values each key is.
type filing struct {
	buckets map[string]*bucket
	// A key is in one if it has one value, which saves a slice, and in many if it has more.
	one  map[string]*bucket
	many map[string][]*bucket
}

type bucket struct {
	value string
	keys  sets.Set[string]
}

func newFiling() *filing {
	return &filing{buckets: map[string]*bucket{}, one: map[string]*bucket{}, many: map[string][]*bucket{}}
}

func (f *filing) keys(value string) sets.Set[string] {
	if b := f.buckets[value]; b != nil {
		return b.keys
	}
	return nil
}

// put files a key under the values, and no others.
func (f *filing) put(key string, values ...string) {
	before := f.many[key]
	if b := f.one[key]; b != nil {
		before = []*bucket{b}
	}
	if slices.EqualFunc(before, values, func(b *bucket, value string) bool { return b.value == value }) {
		return
	}
	delete(f.one, key)
	delete(f.many, key)
	for _, b := range before {
		if b.keys.Delete(key).Len() == 0 {
			delete(f.buckets, b.value)
		}
	}
	if len(values) == 1 {
		f.one[key] = f.add(key, values[0])
	} else if len(values) > 1 {
		after := make([]*bucket, len(values))
		for n, value := range values {
			after[n] = f.add(key, value)
		}
		f.many[key] = after
	}
}

func (f *filing) add(key, value string) *bucket {
	b := f.buckets[value]
	if b == nil {
		// The value may be part of a longer string, whose object goes before the bucket does.
		b = &bucket{strings.Clone(value), sets.Set[string]{}}
		f.buckets[b.value] = b
	}
	b.keys.Insert(key)
	return b
}
