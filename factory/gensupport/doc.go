// Package gensupport is what the code that safe-informer-gen writes calls.
//
// It is not for other use: call the generated packages, or package factory.
package gensupport

// IsVersion1 is referred to by generated files. If it is undefined, the
// safeinformer module is older than the generator that wrote them.
const IsVersion1 = true
