// Package constructor registers as it builds, which its tests do late.
package constructor

import "cases/api"

type Controller struct{}

func New() *Controller { api.Install(api.Scheme); return nil }

func Reloaded() *Controller { api.Register(); return nil } // want `in a goroutine \(from constructor.go`

func Watch() { go Reloaded() }

// Hook is called by other packages, and here only by a test.
type Hook interface{ Fire() }

type hook struct{}

func (hook) Fire() { api.Register() } // want `through an interface`

func NewHook() Hook { return hook{} }
