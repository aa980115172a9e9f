package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
)

// workers is how many goroutines of a controller make typed calls. Each has a rule of its own.
const workers = 4

func ruleName(worker int) string { return fmt.Sprint("rule-", worker) }

// createRules creates the NodeFeatureRules that the workers reconcile.
func createRules(ctx context.Context, config *rest.Config) error {
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}
	for worker := range workers {
		rule := &nfd.NodeFeatureRule{ObjectMeta: metav1.ObjectMeta{Name: ruleName(worker)}, Spec: nfd.NodeFeatureRuleSpec{Rules: []nfd.Rule{}}}
		if _, err := client.NfdV1alpha1().NodeFeatureRules().Create(ctx, rule, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// reconcile is a worker whose queue is never empty. It reads a rule and writes it back through
// the typed clientset, once and then until stop is closed, and counts those calls. Unless the
// clientset is isolated, each reads its global scheme.
func reconcile(ctx context.Context, client versioned.Interface, name string, calls *atomic.Int64, stop <-chan struct{}) error {
	rules := client.NfdV1alpha1().NodeFeatureRules()
	for {
		rule, err := rules.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		calls.Add(1)
		rule.Annotations = map[string]string{"seen": fmt.Sprint(rand.Uint64())}
		// The last write of a controller that crashed may land after the read.
		if _, err := rules.Update(ctx, rule, metav1.UpdateOptions{}); err != nil && !apierrors.IsConflict(err) {
			return err
		}
		calls.Add(1)
		select {
		case <-stop:
			return nil
		default:
		}
	}
}
