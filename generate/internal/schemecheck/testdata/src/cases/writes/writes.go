// Package writes tells writes to a package-level scheme from everything else.
package writes

import (
	"cases/api"

	"k8s.io/apimachinery/pkg/runtime"
)

var (
	own      = runtime.NewScheme()
	replaced *runtime.Scheme
	settings struct{ scheme *runtime.Scheme }
)

func init() {
	go writes(nil, nil)
	go aliases(false)
	go harmless(nil)
}

type installer interface{ Install(*runtime.Scheme) }

func writes(i installer, b *api.Builder) {
	api.Must(api.AddToScheme(api.Scheme))       // want `^this call writes to the package-level scheme api.Scheme in a goroutine \(from writes.go:17\), .*; register in init or at the top of main`
	api.SchemeBuilder.AddToScheme(own)          // want `AddToScheme writes to the package-level scheme writes.own`
	b.AddToScheme(own)                          // want `writes.own`
	i.Install(own)                              // want `writes.own`
	own.AddKnownTypes()                         // want `writes.own`
	own.SetVersionPriority()                    // want `writes.own`
	own.Converter().RegisterIgnoredConversion() // want `writes.own`
	(*runtime.Scheme).AddKnownTypes(own)        // want `writes.own`
	api.Install(own)                            // want `writes.own`
	api.Generic[int](own)                       // want `writes.own`
	api.Copy(api.Scheme, own)                   // want `scheme writes.own in`
	api.Register()                              // want `^api.Register writes to the package-level scheme api.Scheme`
	ping(own, 3)                                // want `writes.own`
	api.Install(settings.scheme)                // want `writes.settings`

	add := own.AddKnownTypes
	add() // want `writes.own`
}

func ping(s *runtime.Scheme, n int) { pong(s, n-1) }

func pong(s *runtime.Scheme, n int) {
	if n > 0 {
		ping(s, n)
	}
	func() { api.Install(s) }()
}

type holder struct{ scheme *runtime.Scheme }

func newHolder() *holder { return &holder{scheme: own} }

func aliases(private bool) {
	s := api.Scheme
	if private {
		s = runtime.NewScheme()
	}
	api.Install(s) // want `api.Scheme`

	captured := own
	func() { api.Install(captured) }() // want `writes.own`

	shared, _ := api.Shared()
	api.Install(shared)             // want `api.Scheme`
	api.Install(newHolder().scheme) // want `writes.own`

	for _, each := range []*runtime.Scheme{own, api.Scheme} {
		api.Install(each) // want `api.Scheme and writes.own`
	}
}

func harmless(unknown *runtime.Scheme) {
	own.Recognizes("")
	own.Converter().Convert()
	api.NewCodecFactory(own)
	api.Check(own)
	_ = api.Client{Scheme: own}
	println(own)

	fresh := runtime.NewScheme()
	api.Install(fresh)
	api.Copy(own, fresh)
	api.Install(unknown)

	api.Install(replaced) // want `writes.replaced`
	replaced = runtime.NewScheme()
	api.Install(replaced)

	api.Accepted()
	//schemecheck:ignore Every reader has stopped.
	api.Register()
	api.Register() // want `api.Scheme`
}
