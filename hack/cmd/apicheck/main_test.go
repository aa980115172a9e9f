package main

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

const released = `
-- go.mod --
module example.com/lib
go 1.26
-- factory/factory.go --
package factory
import "example.com/lib/internal/config"
type Option func(*config.Config)
-- internal/config/config.go --
package config
type Config struct{ Resync int }
-- loop/loop.go --
package loop
const Limit = 500
func Run() {}
type Error struct{ Verb string; count int }
func (e *Error) Unwrap() error { return nil }
type Status struct{ Err *Error }
type Report struct{ Error }
type Sink interface{ Put() }
type Client[L any] interface{ List() L }
func New[L any](Client[L]) {}
-- more/more.go --
package more
import "example.com/lib/loop"
func Last() *loop.Error { return nil }
`

// moved has the API of released, with types behind aliases and with additions.
const moved = `
-- go.mod --
module example.com/lib
go 1.26
-- factory/factory.go --
package factory
import "example.com/lib/internal/config"
type Option func(*config.Settings)
-- internal/config/config.go --
package config
type Settings struct{ Period int }
-- internal/core/core.go --
package core
type Failure struct{ Verb string; count int; Added bool }
func (e *Failure) Unwrap() error { return nil }
type Twin Failure
type Sink interface{ Put() }
type Client[L any] interface{ List() L }
-- loop/loop.go --
package loop
import "example.com/lib/internal/core"
const Limit = 500
func Run() {}
type Error = core.Failure
type Status struct{ Err *core.Failure }
type Report struct{ Error }
var Empty = Report{Error{}}
type Sink = core.Sink
type Client[L any] = core.Client[L]
func New[L any](Client[L]) {}
-- more/more.go --
package more
import "example.com/lib/internal/core"
func Last() *core.Failure { return nil }
`

func write(t *testing.T, archive string) (dir string) {
	t.Helper()
	files, err := txtar.FS(txtar.Parse([]byte(archive)))
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestMovingTypesBehindAliasesIsCompatible(t *testing.T) {
	if err := check(write(t, released), write(t, moved)); err != nil {
		t.Error(err)
	}
}

func TestBreaksAreCaught(t *testing.T) {
	old := write(t, released)
	for _, tc := range []struct{ name, from, to, want string }{
		{"a removed function", "func Run() {}", "", "loop.Run: removed"},
		{"a removed package", "more/more.go", "less/more.go", "more.Last: removed"},
		{"a changed constant", "500", "100", "loop.Limit: value changed"},
		{"a changed field behind an alias", "Verb string", "Verb int", "loop.Error.Verb: changed from string to int"},
		{"a removed method behind an alias", "Unwrap", "unwrap", "Unwrap: removed"},
		{"a wider interface behind an alias", "Put()", "Put(); Drop()", "Sink.Drop: added"},
		{"a changed generic type behind an alias", "List() L", "List() []L", "List: changed"},
		{"an incomparable struct", "Err *core.Failure", "Err *core.Failure; seen []int", "loop.Status: old is comparable, new is not"},
		{"an incomparable struct behind an alias", "count int", "count []int", "loop.Error: old is comparable, new is not"},
		{"a renamed embedded field", "Report struct{ Error }", "Report struct{ core.Failure }", "loop.Report.Error: removed"},
		{"one type split in two", "Last() *core.Failure", "Last() *core.Twin", "more.Last: changed"},
		{"a module that does not compile", "func Run() {}", "func Run() { missing() }", "does not compile"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			err := check(old, write(t, strings.Replace(moved, tc.from, tc.to, 1)))
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("want an error with %q; got: %v", tc.want, err)
			}
		})
	}
}
