package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	clientscheme "github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/hack/internal/nodefeatures"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/scheme"
)

const (
	// readingConfig is the time between stop and start in a paced reload.
	readingConfig = 150 * time.Millisecond
	// rapidGap is the most time between two rapid reloads.
	rapidGap = 200 * time.Microsecond
	// rapidBurst is how many rapid reloads pass before the controller lets the server catch up.
	rapidBurst = 10
	// settleTime is how long a cache gets to match a server that nobody writes to.
	settleTime = 10 * time.Second
	childLimit = 3 * time.Minute
)

// order is what the parent tells a child.
type order struct {
	Way    way
	Work   workload
	Server server.Access
}

// report is what a child has found so far. It sends one after every step, so
// that a crash loses nothing.
type report struct {
	Survived int
	Paced    []measurement
	// TypedCalls counts the workers' calls that the server has answered.
	TypedCalls int64
	// Checks counts the comparisons with the server. Missed is from the one after
	// the paced reloads, and Differs from any.
	Checks  int
	Missed  int
	Differs bool
}

type measurement struct {
	Time         time.Duration
	Bytes, Calls int64
}

type child struct {
	order
	controller
	tally      *tally
	admin      versioned.Interface // its bytes are not counted
	writer     dynamic.ResourceInterface
	report     report
	reports    *json.Encoder
	typedCalls atomic.Int64
}

func runChild(in io.Reader, out io.Writer) error {
	c := child{tally: &tally{alive: map[types.UID]struct{}{}}, reports: json.NewEncoder(out)}
	if err := json.NewDecoder(in).Decode(&c.order); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), childLimit)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, in) // However it ends, the parent is gone.
		cancel()
	}()
	// Start-up registers every kind while nothing reads the scheme. Reloads only repeat it.
	if err := registerKinds(); err != nil {
		return err
	}
	if c.Way != stockRebuild {
		scheme.Isolate(clientscheme.Scheme, &clientscheme.Codecs, &clientscheme.ParameterCodec)
	}
	if err := c.connect(); err != nil {
		return err
	}

	if err := c.start(ctx); err != nil {
		return err
	}
	if err := c.sync(ctx); err != nil {
		return err
	}
	// The workers rest during the paced reloads, so that what is measured is the reload alone.
	if err := c.phase(ctx, c.Work.Paced, 0, c.pacedReload); err != nil {
		return err
	}
	return c.phase(ctx, c.Work.Rapid, workers, c.rapidReload)
}

func (c *child) connect() error {
	counted := c.Server.Config()
	counted.Dial = c.tally.dial
	client, errCounted := versioned.NewForConfig(counted)
	admin, errAdmin := versioned.NewForConfig(c.Server.Config())
	writer, errWriter := dynamic.NewForConfig(c.Server.Config())
	if err := errors.Join(errCounted, errAdmin, errWriter); err != nil {
		return err
	}
	c.controller = controller{way: c.Way, client: client, handler: c.tally}
	c.admin, c.writer = admin, writer.Resource(nfd.SchemeGroupVersion.WithResource("nodefeatures")).Namespace(nodefeatures.Namespace)
	return nil
}

// phase reloads n times while objects change and busyWorkers make typed calls, and then checks the cache.
func (c *child) phase(ctx context.Context, n, busyWorkers int, reload func(context.Context) error) error {
	stop := make(chan struct{})
	var beside errgroup.Group
	beside.Go(func() error { return churn(ctx, c.writer, c.Work.Objects, stop) })
	for worker := range busyWorkers {
		beside.Go(func() error { return reconcile(ctx, c.client, ruleName(worker), &c.typedCalls, stop) })
	}
	var err error
	for i := 0; i < n && err == nil; i++ {
		if err = errors.Join(reload(ctx), ctx.Err()); err == nil {
			c.report.Survived++
			err = c.sendReport()
		}
	}
	close(stop)
	if err := errors.Join(err, beside.Wait()); err != nil {
		return err
	}
	if err := c.check(ctx); err != nil {
		return err
	}
	return c.sendReport()
}

func (c *child) sendReport() error {
	c.report.TypedCalls = c.typedCalls.Load()
	return c.reports.Encode(c.report)
}

func (c *child) pacedReload(ctx context.Context) error {
	bytes, calls, began := c.tally.bytes.Load(), c.tally.calls.Load(), time.Now()
	if err := c.halt(ctx); err != nil {
		return err
	}
	halting := time.Since(began)
	time.Sleep(readingConfig)
	began = time.Now()
	if err := c.start(ctx); err != nil {
		return err
	}
	if err := c.sync(ctx); err != nil {
		return err
	}
	c.report.Paced = append(c.report.Paced, measurement{
		Time: halting + time.Since(began), Bytes: c.tally.bytes.Load() - bytes, Calls: c.tally.calls.Load() - calls,
	})
	return nil
}

func (c *child) rapidReload(ctx context.Context) error {
	if c.report.Survived%rapidBurst == 0 {
		// This read queues behind the watches that the last burst opened and dropped. Without it they
		// pile up in the server by the gigabyte, and the workers' calls go unanswered.
		if _, err := c.client.NfdV1alpha1().NodeFeatureRules().Get(ctx, ruleName(0), metav1.GetOptions{}); err != nil {
			return err
		}
	}
	time.Sleep(rand.N(rapidGap))
	if err := c.halt(ctx); err != nil {
		return err
	}
	return c.start(ctx)
}

// check compares the cache and the handler's view with the server.
func (c *child) check(ctx context.Context) error {
	if err := c.sync(ctx); err != nil {
		return err
	}
	truth, err := c.admin.NfdV1alpha1().NodeFeatures(nodefeatures.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var ghosts int
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, settleTime, true, func(context.Context) (bool, error) {
		var unknown int
		ghosts, unknown = c.tally.compare(truth.Items)
		// Only a handler that lives through reloads can hear of every deletion.
		return c.cacheEquals(truth.Items) && unknown == 0 && (ghosts == 0 || !c.Way.keepsFactory()), nil
	})
	c.report.Differs = c.report.Differs || err != nil
	if c.report.Checks++; c.report.Checks == 1 {
		c.report.Missed = ghosts
	}
	return ctx.Err()
}

func (c *child) cacheEquals(truth []nfd.NodeFeature) bool {
	lister := c.features.Lister().NodeFeatures(nodefeatures.Namespace)
	all, err := lister.List(labels.Everything())
	return err == nil && len(all) == len(truth) && !slices.ContainsFunc(truth, func(want nfd.NodeFeature) bool {
		got, err := lister.Get(want.Name)
		return err != nil || !reflect.DeepEqual(got.ObjectMeta, want.ObjectMeta) || !reflect.DeepEqual(got.Spec, want.Spec)
	})
}
