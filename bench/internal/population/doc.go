// Package population makes populations of Kubernetes objects that repeat themselves about as much as
// those of a real cluster do. Every value is made up.
//
// The same arguments give the same objects. They come sorted by namespace and name, as an API
// server lists them, and no two share a map, a slice or a pointer.
package population
