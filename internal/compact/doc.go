// Package compact holds objects encoded, for a cache whose readers get copies anyway. Decoding an
// [Object] takes the place of the deep copy.
//
// An object is encoded in two steps:
//
//  1. It is flattened: a plan of its Go type writes every field that is not zero, exported or not.
//     No method of the type is called, so the result is exact down to nil against empty.
//  2. The flat bytes are packed as their difference from a base. Objects with one generateName, such as
//     the Pods of a ReplicaSet, have a base of their own. That is packed against the kind's root base,
//     which is not packed.
//
// Only objects keep a base alive, so it is freed with the last of them. Until then it has the bytes of the
// object that it was made from, which may have been deleted.
//
// The bytes never leave the process, and nothing but an [Encoder] makes them. So decoding cannot fail.
package compact
