// Package object has the one way in for objects. A [Pipeline] prunes, selects, transforms,
// indexes and encodes a decoded object, and gives the [Record] that a store holds.
package object
