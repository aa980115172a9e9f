package config

import (
	"errors"
	"maps"
)

// Target is a configuration that options are to be applied to.
type Target struct {
	*Config
	// Holds reports whether its factory has an informer for a kind.
	Holds func(Kind) bool
	// Followed says that FollowNamespaces is running on it.
	Followed bool
}

func (t Target) draft() Config {
	c := *t.Config
	c.followed = t.Followed
	return c
}

// routing sends the options that name a kind or a client to the factories of a group that they fit.
type routing struct {
	// fits is nil unless there is a group.
	fits func(Kind) bool
	// option is the index of the one that is being applied.
	option int
	// misfits has why an option was passed over, by its index.
	misfits map[int]error
}

// ApplyToAll is [Apply] for the factories of a group. An option for a kind goes to those that
// hold it or, if none does, to those that could. It is an error if an option fits none.
func ApplyToAll[O ~func(*Config)](targets []Target, options []O) ([]*Config, error) {
	if len(targets) == 1 {
		next, err := Apply(targets[0].draft(), options)
		return []*Config{next}, err
	}
	heldByNone := func(kind Kind) bool {
		for _, t := range targets {
			if t.Holds(kind) {
				return false
			}
		}
		return true
	}
	next := make([]*Config, len(targets))
	var fitNone map[int]error
	for n, t := range targets {
		c, misfits := t.draft(), map[int]error{}
		c.routing = routing{fits: func(kind Kind) bool { return t.Holds(kind) || heldByNone(kind) }, misfits: misfits}
		var err error
		if next[n], err = Apply(c, options); err != nil {
			return nil, err
		}
		if n == 0 {
			fitNone = misfits
		}
		for option, why := range maps.Clone(fitNone) {
			if other, misfit := misfits[option]; !misfit {
				delete(fitNone, option)
			} else if why == nil {
				fitNone[option] = other
			}
		}
	}
	errs := make([]error, len(options))
	for option, why := range fitNone {
		errs[option] = why
	}
	return next, errors.Join(errs...)
}

// Misfit is [Config.Refuse] for an option that may be meant for another factory of a group.
func (c *Config) Misfit(option string, why error) {
	if c.routing.fits == nil {
		c.Refuse(option, why)
		return
	}
	c.routing.misfits[c.routing.option] = c.refusal(option+", which fits no member of the group", why)
}

// takes reports whether the options for a kind are to be applied.
func (c *Config) takes(kind Kind) bool {
	if c.routing.fits == nil || c.routing.fits(kind) {
		return true
	}
	c.routing.misfits[c.routing.option] = nil // Another factory holds it.
	return false
}
