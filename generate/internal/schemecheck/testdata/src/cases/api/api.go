// Package api has what the cases call in other packages. Nothing here is late by itself.
package api

import "k8s.io/apimachinery/pkg/runtime"

var (
	Scheme        = runtime.NewScheme()
	SchemeBuilder runtime.SchemeBuilder
	AddToScheme   = SchemeBuilder.AddToScheme
)

// Builder is shaped like controller-runtime's.
type Builder struct{ runtime.SchemeBuilder }

func (b *Builder) AddToScheme(s *runtime.Scheme) error { return b.SchemeBuilder.AddToScheme(s) }

func Must(error)                                {}
func Install(s *runtime.Scheme)                 { Must(AddToScheme(s)) }
func Copy(from, to *runtime.Scheme)             { to.AddKnownTypes(from.Recognizes("")) }
func Generic[T any](s *runtime.Scheme)          { s.AddKnownTypes(new(T)) }
func InstallInBackground(s *runtime.Scheme)     { go func() { Install(s) }() }
func Register()                                 { register() }
func register()                                 { Install(Scheme) }
func Shared() (*runtime.Scheme, error)          { return Scheme, nil }
func Try(f func())                              { f() }
func Serve()                                    { go func() {}() }
func NewCodecFactory(s *runtime.Scheme) *Client { return &Client{s} }
func Check(s *runtime.Scheme) error             { s.Recognizes(""); return nil }

func Accepted() {
	Install(Scheme) //schemecheck:ignore Nothing reads it.
}

type Client struct{ Scheme *runtime.Scheme }

type Factory interface{ Start(stop <-chan struct{}) }

type Environment struct{}

func (Environment) Start() error { return nil }

type Reconciler interface{ Reconcile() }

func Manage(Reconciler) {}

type Lazy struct{}

func (Lazy) Reconcile() { Register() }
