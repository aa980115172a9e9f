package leader_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func TestBadConfigsAreRefusedByName(t *testing.T) {
	for want, config := range map[string]leader.Config{
		"Name is empty":                       {Namespace: "default"},
		"Namespace is empty":                  {Name: "lock"},
		`Name "My/Lock" is not valid`:         {Namespace: "default", Name: "My/Lock"},
		`Namespace "a.b" is not valid`:        {Namespace: "a.b", Name: "lock"},
		"LeaseDuration (1s) must be longer":   timings(s, 0, 0),
		"LeaseDuration (-15s)":                timings(-15*s, 0, 0),
		"RenewDeadline (-1s) is negative":     timings(0, -s, 0),
		"RetryPeriod (-1s) is negative":       timings(0, 0, -s),
		"RenewDeadline (2.4s) must be longer": timings(0, 2400*ms, 0),
		"LeaseDuration (10s) must be longer":  timings(10*s, 0, 0),
		"LeaseDuration (15s) must be longer":  timings(0, math.MaxInt64, 0),
	} {
		if _, err := leader.New(&rest.Config{}, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := leader.New(nil, timings(0, 0, 0)); err == nil {
		t.Error("a nil rest.Config was accepted")
	}
}

func TestDefaultIdentitiesDiffer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.named("", obedient).is(leader.Leading, 1)
		w.named("", obedient).is(leader.Standby, 0)
	})
}

func TestFlags(t *testing.T) {
	for args, want := range map[string]leader.Config{
		"":                     {Name: "lock", LeaseDuration: 15 * s, RenewDeadline: 10 * s, RetryPeriod: 2 * s},
		"--leader-elect=false": {Name: "lock", LeaseDuration: 15 * s, RenewDeadline: 10 * s, RetryPeriod: 2 * s, Disabled: true},
		`--leader-elect=false --leader-elect --leader-elect-resource-name=a --leader-elect-resource-namespace b
		--leader-elect-lease-duration=1m --leader-elect-renew-deadline=40s --leader-elect-retry-period=5s`: {
			Name: "a", Namespace: "b", LeaseDuration: 60 * s, RenewDeadline: 40 * s, RetryPeriod: 5 * s,
		},
	} {
		for _, posix := range []bool{false, true} {
			got, flags := leader.Config{Name: "lock"}, flag.NewFlagSet("", flag.ContinueOnError)
			got.AddFlags(flags)
			parse := flags.Parse
			if posix {
				outer := pflag.NewFlagSet("", pflag.ContinueOnError)
				outer.AddGoFlagSet(flags)
				parse = outer.Parse
			}
			expectError(t, args, parse(strings.Fields(args)), nil)
			expect(t, args, got, want)
		}
	}
}

func TestHelpSaysThatElectionIsOn(t *testing.T) {
	var help strings.Builder
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(&help)
	new(leader.Config).AddFlags(flags)
	flags.PrintDefaults()
	if !strings.Contains(help.String(), "(default true)") {
		t.Error(help.String())
	}
}

// The race detector is the judge.
func TestTheGlobalSchemeIsNotRead(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{})
		done := make(chan error)
		go func() { done <- a.Run(w.Context(), func(context.Context) error { return nil }) }()
		for i := range 10 {
			clientscheme.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: fmt.Sprint("Kind", i)}, &coordinationv1.LeaseList{})
		}
		expectError(w, "Run", <-done, nil)
	})
}
