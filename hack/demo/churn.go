package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/safeinformer/safeinformer/hack/internal/nodefeatures"
)

const churnInterval = 50 * time.Millisecond

// churn changes objects until stop is closed: over and over it updates one,
// deletes one and creates one. It uses the dynamic client, which does not read
// the scheme that the controller writes to.
func churn(ctx context.Context, client dynamic.ResourceInterface, objects int, stop <-chan struct{}) error {
	pick := func() string { return nodefeatures.Name(rand.IntN(objects)) }
	for {
		select {
		case <-stop:
			return nil
		case <-time.After(churnInterval):
		}
		patch := fmt.Appendf(nil, `{"spec":{"labels":{"boot-id":"%x"}}}`, rand.Uint64())
		if _, err := client.Patch(ctx, pick(), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		// A node is replaced by one of the same name, which only its UID tells apart.
		name := pick()
		if err := client.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(nodefeatures.New(name))
		if err != nil {
			return err
		}
		if _, err := client.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
}
