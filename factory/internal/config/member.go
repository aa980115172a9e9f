package config

import "context"

// Sealed is part of factory.Lifecycle, which can therefore gain methods without
// breaking anybody's implementation.
type Sealed interface{ sealed() []Member }

// Seal implements Sealed.
type Seal struct{ of []Member }

// NewSeal returns the seal of a factory, or of a group of them.
func NewSeal(members ...Member) Seal { return Seal{members} }

func (s Seal) sealed() []Member { return s.of }

// MembersOf returns the factories that s stands for.
func MembersOf(s Sealed) []Member { return s.sealed() }

// Member is what a group needs of a factory, besides its exported methods.
type Member interface {
	// Config returns the settings in force, which the caller must not change.
	Config() *Config
	// ReloadAll applies options to all of the members, or to none.
	ReloadAll(ctx context.Context, members []Member, options []func(*Config)) error
	// Follow reserves the namespaces for FollowNamespaces, until stop is called. It fails if they
	// are reserved, or if a reload that drops one would be refused.
	Follow() (stop func(), err error)
}
