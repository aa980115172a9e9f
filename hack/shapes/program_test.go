package shapes

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
)

// asProgram names the variable that makes the test binary an operator. It holds a program, in JSON.
const asProgram = "RUN_AS_PROGRAM"

// exitPrefix marks the line of a program's log that says why it exits.
const exitPrefix = "Exiting:"

// way is how a shape's set-up function is run.
type way string

const (
	onStock   way = "stock"
	byDefault way = "default"
	inRounds  way = "rounds"
)

// program is what a child process is told.
type program struct {
	Shape, Namespace, Kubeconfig string
	Way                          way
	Timings                      timings
}

type timings struct{ Lease, Renew, Retry time.Duration }

// options are those of a manager that reads one namespace, and campaigns for a lease of the same name.
func (t timings) options(namespace string) manager.Options {
	options := manager.Options{
		LeaderElection: true, LeaderElectionNamespace: namespace, LeaderElectionID: namespace,
		LeaseDuration: &t.Lease, RenewDeadline: &t.Renew, RetryPeriod: &t.Retry,
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	}
	options.Metrics.BindAddress = "0"
	return options
}

// event is a line of a program's output, or its exit.
type event struct {
	At          time.Time
	What        happening
	Name, Value string
}

type happening string

const (
	began      happening = "term began"
	ended      happening = "term ended"
	exited     happening = "exited"
	reconciled happening = "reconciled"
	pulsed     happening = "pulsed"
	listening  happening = "listening"
	scraped    happening = "scraped"
)

func report(e event) {
	if e.At.IsZero() {
		e.At = time.Now()
	}
	_ = json.NewEncoder(os.Stdout).Encode(e) // The test has gone.
}

// runProgram is an operator's main. It returns why the process exits.
func runProgram(spec string) error {
	go func() { // The pipe closes if the test is killed.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	log.SetLogger(klog.Background())
	var p program
	if err := json.Unmarshal([]byte(spec), &p); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", p.Kubeconfig) // It has client-go's default rate limit.
	if err != nil {
		return err
	}
	ctx, options := context.Background(), p.Timings.options(p.Namespace)
	if shapes[p.Shape].ownInformers {
		options.Cache.NewInformer = toolscache.NewSharedIndexInformer
	}

	var mgr manager.Manager
	if p.Way == onStock {
		mgr, err = manager.New(config, options)
	} else {
		mgr, err = controllerruntime.NewManager(config, options)
	}
	if err != nil {
		return err
	}
	if p.Way == inRounds {
		err = mgr.(controllerruntime.Manager).SetupEveryTerm(p.setUp)
	} else {
		err = p.setUp(ctx, mgr)
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// setUp is the shape's, and tells the test of each term. Outside rounds only the exit ends one.
func (p program) setUp(ctx context.Context, mgr manager.Manager) error {
	if err := shapes[p.Shape].setUp(ctx, mgr, p.Namespace); err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		report(event{What: began})
		if <-ctx.Done(); p.Way == inRounds {
			report(event{What: ended})
		}
		return nil
	}))
}
