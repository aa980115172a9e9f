// Each function here ends start-up in its own way.
package main

import (
	"cases/api"
	"sync"

	"github.com/spf13/cobra"
)

func init() {
	both()
	go api.Install(api.Scheme) // want `in a goroutine`
}

func main() {
	api.InstallInBackground(api.Scheme) // want `after goroutines have started`
	api.Register()                      // want `after goroutines have started`
	both()
}

func both() { api.Register() } // want `after goroutines have started \(from main.go:19\)`

func AfterGo() {
	go func() { api.Register() }() // want `in a goroutine`
	api.Register()                 // want `after goroutines`
}

func AfterAFactory(factory api.Factory) {
	defer api.Register() // want `after goroutines`
	factory.Start(nil)
}

func AfterAHelper(once *sync.Once) {
	serve()
	once.Do(api.Register) // want `after goroutines`
}

func serve() { api.Serve() }

func AfterAGroup(group *sync.WaitGroup) {
	group.Go(func() {})
	api.Register() // want `after goroutines`
}

func Reloading(factory api.Factory) {
	for range 2 {
		api.Register() // want `after goroutines`
		factory.Start(nil)
	}
}

func Recursing(factory api.Factory) {
	api.Register() // want `after goroutines`
	factory.Start(nil)
	Recursing(factory)
}

func Waiting(reload chan bool) {
	for range reload {
		api.Register() // want `in a long-running loop`
	}
}

func Endless() {
	for {
		api.Register() // want `in a long-running loop`
	}
}

type reconciler struct{}

func (*reconciler) Reconcile() { api.Register() } // want `called through an interface`
func (*reconciler) SetUp()     { api.Register() }

func Callbacks(subscribe func(func())) {
	r := &reconciler{}
	r.SetUp()
	api.Manage(r)
	api.Manage(api.Lazy{})               // want `api.Reconcile writes .* called through an interface`
	subscribe(func() { api.Register() }) // want `in a callback`
	subscribe(api.Register)              // want `in a callback`

	_ = &cobra.Command{RunE: func() error {
		serve()
		return api.AddToScheme(api.Scheme) // want `after goroutines`
	}}
}
