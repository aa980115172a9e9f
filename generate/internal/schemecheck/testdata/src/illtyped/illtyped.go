// Package illtyped does not compile.
package illtyped

var _ int = ""
