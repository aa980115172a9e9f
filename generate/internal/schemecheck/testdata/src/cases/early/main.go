// Every write here is part of start-up.
package main

import (
	"cases/api"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
)

var (
	_    = api.AddToScheme(api.Scheme)
	_    = func() bool { api.Register(); return true }()
	once sync.Once
)

func init() {
	api.Serve()
	helper(2)
}

func helper(n int) {
	defer api.Register()
	if n > 0 {
		helper(n - 1)
	}
}

type plugin interface{ setUp() }

type builtIn struct{}

func (builtIn) setUp() { api.Register() }

func main() {
	api.Environment{}.Start()
	helper(1)
	for _, add := range []func(*runtime.Scheme) error{api.AddToScheme} {
		add(api.Scheme)
	}
	for range slices.Values([]int{1}) {
		api.Register()
	}
	for _, p := range []plugin{builtIn{}} {
		p.setUp()
	}
	once.Do(func() { api.Register() })
	api.Try(api.Register)
	_ = &cobra.Command{RunE: func() error { return api.AddToScheme(api.Scheme) }}
	if len(api.SchemeBuilder) == 0 {
		api.Serve()
		return
	}
	run(nil)
}

func run(factory api.Factory) {
	api.Register()
	factory.Start(nil)
}
