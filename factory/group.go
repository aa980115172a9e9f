package factory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// Group returns one Lifecycle over several factories, or groups. Each member is still started
// by its own Start, and may still be used alone.
//
// Its Reload changes all of the members or none, and no handler hears of the change before
// every store shows it. An option in [For] goes to the members that have an informer for the
// kind or, if none has, to all that could. WithClient goes to every member that takes that
// type of client. So to change one of two factories for the same kind, reload it alone.
//
// Its status has the informers of all members. If a resource is there twice, the later ones
// have their member's position after the name, as in "pods.v1#2".
//
// With no members, a nil one, or a factory twice, the group does nothing: its methods and
// its status give the error.
func Group(members ...Lifecycle) Lifecycle {
	var factories []config.Member
	for n, member := range members {
		if isNil(member) {
			return badGroup(fmt.Errorf("member %d is nil", n+1))
		}
		if inner, ok := member.(*group); ok && inner.refusal != nil {
			return inner
		}
		for _, f := range config.MembersOf(member) {
			if slices.Contains(factories, f) {
				return badGroup(fmt.Errorf("member %d is a factory that is in the group already", n+1))
			}
			factories = append(factories, f)
		}
	}
	if len(factories) == 0 {
		return badGroup(errors.New("it has no members"))
	}
	return &group{Seal: config.NewSeal(factories...), lifecycles: slices.Clone(members)}
}

// isNil is also true for an interface that holds a nil pointer.
func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || (v.Kind() == reflect.Pointer && v.IsNil())
}

func badGroup(why error) *group { return &group{refusal: fmt.Errorf("bad factory.Group: %w", why)} }

type group struct {
	config.Seal
	lifecycles []Lifecycle
	// refusal is what was wrong with the members. There are then none.
	refusal error
}

func (g *group) Reload(ctx context.Context, options ...Option) error {
	if g.refusal != nil {
		return g.refusal
	}
	plain := make([]func(*config.Config), len(options))
	for n, option := range options {
		plain[n] = option
	}
	factories := config.MembersOf(g)
	return factories[0].ReloadAll(ctx, factories, plain)
}

func (g *group) Stop(ctx context.Context) error {
	// A stuck handler of one member must not keep the others running.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for _, member := range g.lifecycles {
		_ = member.Stop(ended) // It says only what is still running, which is waited for below.
	}
	errs := []error{g.refusal}
	for _, member := range g.lifecycles {
		errs = append(errs, member.Stop(ctx))
	}
	return errors.Join(errs...)
}

func (g *group) Remove(ctx context.Context, obj runtime.Object) error {
	misfit, fits := g.refusal, false
	var errs []error
	for _, member := range g.lifecycles {
		if slices.ContainsFunc(config.MembersOf(member), func(f config.Member) bool {
			_, misfit = f.Config().KindOf(obj)
			return misfit == nil
		}) {
			errs, fits = append(errs, member.Remove(ctx, obj)), true
		}
	}
	if !fits {
		return fmt.Errorf("remove an informer: %w", misfit)
	}
	return errors.Join(errs...)
}

func (g *group) WaitForFresh(ctx context.Context) error {
	defer run.Enter().Leave()
	errs := make([]error, len(g.lifecycles))
	var waiting sync.WaitGroup
	for n, member := range g.lifecycles {
		waiting.Go(func() { errs[n] = member.WaitForFresh(ctx) })
	}
	waiting.Wait()
	return errors.Join(append(errs, g.refusal)...)
}

// worstLast orders the states of a factory.
var worstLast = []State{Running, NotStarted, Stopped, ShutDown, Failed}

func (g *group) InformerStatus() Status {
	if g.refusal != nil {
		return Status{State: Failed, Error: g.refusal.Error()}
	}
	all, named := Status{State: Running, Ready: true, Informers: []InformerStatus{}}, map[string]bool{}
	for n, member := range g.lifecycles {
		status := member.InformerStatus()
		if slices.Index(worstLast, status.State) > slices.Index(worstLast, all.State) {
			all.State = status.State
		}
		all.Ready, all.Error = all.Ready && status.Ready, cmp.Or(all.Error, status.Error)
		for _, informer := range status.Informers {
			for named[informer.Resource] { // Metrics are labelled with it, so it must be unique.
				informer.Resource += fmt.Sprint("#", n+1)
			}
			named[informer.Resource] = true
			all.Informers = append(all.Informers, informer)
		}
	}
	return all
}
