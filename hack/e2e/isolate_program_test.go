package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/factory/leader"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	gardenscheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/oldclientset"
	"github.com/safeinformer/safeinformer/scheme"
)

// program is a controller that has all the usual parts.
type program struct {
	*testing.T
	config    *rest.Config
	namespace string
	recorder  record.EventRecorder
}

// workloads has the program's work on each kind of clientset.
var workloads = map[string]func(context.Context, program) error{
	"client-go's": func(ctx context.Context, p program) error {
		client := kubernetes.NewForConfigOrDie(p.config)
		f := kube.NewSharedInformerFactoryWithOptions(client, 0, kube.WithNamespace(p.namespace))
		informer := f.Core().V1().ConfigMaps().Informer()
		f.StartWithContext(ctx)
		p.Cleanup(f.Shutdown)
		return exercise(ctx, p, client.CoreV1().ConfigMaps(p.namespace), informer, &corev1.ConfigMap{})
	},
	"generated": func(ctx context.Context, p program) error {
		return tendCacti(ctx, p, versioned.NewForConfigOrDie(p.config))
	},
	"old": func(ctx context.Context, p program) error {
		return tendCacti(ctx, p, oldclientset.NewForConfigOrDie(p.config))
	},
}

func tendCacti(ctx context.Context, p program, client versioned.Interface) error {
	f := externalversions.NewSharedInformerFactoryWithOptions(client, 0, externalversions.WithNamespace(p.namespace))
	informer := f.Garden().V1().Cacti().Informer()
	f.StartWithContext(ctx)
	p.Cleanup(f.Shutdown)
	return exercise(ctx, p, client.GardenV1().Cacti(p.namespace), informer, &gardenv1.Cactus{})
}

func runProgram(t *testing.T, o orders) {
	known := scheme.From(kubescheme.Scheme)
	if o.Isolate {
		known = scheme.Isolate(kubescheme.Scheme, &kubescheme.Codecs, &kubescheme.ParameterCodec)
		scheme.Isolate(gardenscheme.Scheme, &gardenscheme.Codecs, &gardenscheme.ParameterCodec)
	}
	must(t, known.Register(gardenv1.AddToScheme))

	p := program{T: t, config: o.Access.Config(), namespace: o.Namespace}
	p.config.Wrap(func(transport http.RoundTripper) http.RoundTripper {
		t.Cleanup(func() { utilnet.CloseIdleConnectionsFor(transport) })
		return transport
	})
	events := kubernetes.NewForConfigOrDie(p.config).CoreV1().Events(p.namespace)
	broadcaster := record.NewBroadcaster()
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events})
	p.recorder = broadcaster.NewRecorder(known.Copy(), corev1.EventSource{Component: "test"})

	ctx, cancel := context.WithCancel(t.Context())
	var registering sync.WaitGroup
	defer registering.Wait()
	defer cancel()
	registering.Go(func() {
		// The program's scheme alone is written, so that a race is one on that clientset.
		register := func() error { return gardenv1.AddToScheme(gardenscheme.Scheme) }
		if o.Clientset == "client-go's" {
			register = func() error { return corev1.AddToScheme(kubescheme.Scheme) }
		}
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if err := register(); err != nil {
				t.Error(err)
			}
		}
	})

	elector, err := leader.New(p.config, leader.Config{Namespace: p.namespace, Name: "program"})
	must(t, err)
	must(t, elector.Run(ctx, func(term context.Context) error {
		return errors.Join(workloads[o.Clientset](term, p), until(term, func() (bool, error) {
			sent, err := events.List(term, metav1.ListOptions{})
			return err == nil && len(sent.Items) == rounds, err
		}))
	}))
}

const rounds = 20

type object interface {
	runtime.Object
	metav1.Object
}

type typedClient[T object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// exercise writes, reads, fails and records an event, in each round.
func exercise[T object](ctx context.Context, p program, client typedClient[T], informer cache.SharedIndexInformer, empty T) error {
	for round := range rounds {
		name := fmt.Sprint("round-", round)
		empty.SetName(name)
		obj, err := client.Create(ctx, empty, metav1.CreateOptions{})
		must(p.T, err)
		obj.SetLabels(map[string]string{"seen": "yes"})
		obj, err = client.Update(ctx, obj, metav1.UpdateOptions{})
		must(p.T, err)
		p.recorder.Event(obj, corev1.EventTypeNormal, "Seen", name)
		must(p.T, until(ctx, func() (bool, error) {
			cached, found, err := informer.GetStore().Get(obj)
			return found && cached.(T).GetLabels()["seen"] == "yes", err
		}))
		must(p.T, client.Delete(ctx, name, metav1.DeleteOptions{}))
		if _, err := client.Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
			return fmt.Errorf("want the server's own 404, got: %w", err)
		}
	}
	return nil
}

func until(ctx context.Context, holds func() (bool, error)) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds() })
}
