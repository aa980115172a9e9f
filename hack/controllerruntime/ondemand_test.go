package controllerruntime

import (
	"context"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// limited returns a configuration that has client-go's default rate limit.
func limited(access server.Access) *rest.Config {
	config := access.Config()
	config.QPS = 0
	return config
}

// userWith returns a user who may do anything to some resources of a group, in a namespace or with "" everywhere.
func (c *cluster) userWith(namespace, group string, resources ...string) *server.User {
	user, err := running.User(c.ctx, c.namespace(), "operator")
	must(c.T, err)
	for _, resource := range resources {
		_, err = user.Grant(c.ctx, namespace, group, resource, "list", "watch", "get", "create", "update")
		must(c.T, err)
	}
	return user
}

func secret(namespace, name, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{"key": []byte(value)}}
}

// The shape of nginx/nginx-gateway-fabric#1425: each cactus refers to the Secret of its name, and no others may be read.
func TestOnlyTheSecretsThatAreReferredToAreHeld(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	user := c.userWith(namespace, gardenv1.SchemeGroupVersion.Group, "cacti")
	_, err := user.GrantNames(c.ctx, namespace, "", "secrets", []string{"rotated", "late"}, "list", "watch")
	must(t, err)
	for _, obj := range []client.Object{
		secret(namespace, "rotated", "first"), secret(namespace, "refused", "hidden"), secret(namespace, "unread", "hidden"),
		cactus(namespace, "rotated", ""), cactus(namespace, "late", ""), cactus(namespace, "refused", ""),
	} {
		must(t, c.direct.Create(c.ctx, obj))
	}

	options := c.options()
	options.Cache.ByObject = map[client.Object]cache.ByObject{&gardenv1.Cactus{}: {Namespaces: map[string]cache.Config{namespace: {}}}}
	m, err := controllerruntime.NewManager(limited(user.Access), options, controllerruntime.OnDemand(&corev1.Secret{}))
	must(t, err)
	var seen sync.Map
	must(t, builder.ControllerManagedBy(m).For(&gardenv1.Cactus{}).Watches(&corev1.Secret{}, &handler.EnqueueRequestForObject{}).Complete(reconcile.Func(
		func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var found corev1.Secret
			err := m.GetClient().Get(ctx, request.NamespacedName, &found)
			seen.Store(request.Name, string(found.Data["key"])+string(apierrors.ReasonForError(err)))
			return reconcile.Result{}, nil // Only an event brings another reconcile.
		})))
	c.start(m)
	expect := func(name, want string) {
		t.Helper()
		c.eventually("a reconcile of "+name+" finds "+want, func() bool { got, _ := seen.Load(name); return got == want })
	}
	expect("rotated", "first")
	expect("late", "NotFound")
	expect("refused", "Forbidden")

	must(t, c.direct.Update(c.ctx, secret(namespace, "rotated", "second")))
	expect("rotated", "second")
	must(t, c.direct.Create(c.ctx, secret(namespace, "late", "at last")))
	expect("late", "at last")
	must(t, c.direct.Delete(c.ctx, secret(namespace, "rotated", "")))
	expect("rotated", "NotFound")

	must(t, m.GetInformers().WaitForFresh(c.ctx))
	must(t, controllerruntime.Readiness(m)(nil))
	err = m.GetClient().Get(c.ctx, client.ObjectKey{Namespace: namespace, Name: "refused"}, &corev1.Secret{})
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), user.Name) {
		t.Errorf("got %v, want a Forbidden that names the user", err)
	}
	t.Log(err, "\n", m.GetInformers().InformerStatus())

	_, err = user.GrantNames(c.ctx, namespace, "", "secrets", []string{"refused"}, "list", "watch")
	must(t, err)
	expect("refused", "hidden")
	metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	must(t, m.GetClient().Get(c.ctx, client.ObjectKey{Namespace: namespace, Name: "late"}, metadata))
}

// The shape of kubevirt/hyperconverged-cluster-operator#1813: somebody removes the label by which a child is cached.
func TestAChildThatLosesItsLabelIsStillFound(t *testing.T) {
	for want, build := range map[string]func(*rest.Config, manager.Options) (manager.Manager, error){
		"AlreadyExists": manager.New,
		"repaired": func(config *rest.Config, options manager.Options) (manager.Manager, error) {
			return controllerruntime.NewManager(config, options, controllerruntime.OnDemand(&corev1.Secret{}))
		},
	} {
		t.Run(want, func(t *testing.T) {
			c := onKube(t)
			namespace, ours := c.namespace(), labels.Set{"app": "garden"}
			options := c.options()
			options.Cache = cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}, DefaultLabelSelector: ours.AsSelector()}
			m, err := build(limited(c.userWith(namespace, "", "secrets").Access), options)
			must(t, err)
			var outcomes sync.Map
			must(t, builder.ControllerManagedBy(m).For(&corev1.Secret{}).Complete(reconcile.Func(
				func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
					child, outcome := secret(namespace, request.Name, ""), "in order"
					err := m.GetClient().Get(ctx, request.NamespacedName, child)
					if apierrors.IsNotFound(err) {
						child.Labels = ours
						err = m.GetClient().Create(ctx, child)
					} else if err == nil && len(child.Labels) == 0 {
						child.Labels, outcome = ours, "repaired"
						err = m.GetClient().Update(ctx, child)
					}
					if err != nil {
						outcome = string(apierrors.ReasonForError(err))
					}
					outcomes.Store(outcome, true)
					return reconcile.Result{}, nil
				})))
			expect := func(want string) {
				t.Helper()
				c.eventually("a reconcile ends in "+want, func() bool { _, found := outcomes.Load(want); return found })
			}
			child := secret(namespace, "child", "")
			child.Labels = ours
			must(t, c.direct.Create(c.ctx, child))
			c.start(m)
			expect("in order")
			child.Labels = nil
			must(t, c.direct.Update(c.ctx, child))
			expect(want)
		})
	}
}

func TestReadYourWritesIsRefusedOnDemand(t *testing.T) {
	c := onKube(t)
	options := c.options()
	options.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}
	_, err := controllerruntime.NewManager(c.config, options, controllerruntime.OnDemand(&corev1.Secret{}))
	if err == nil || !strings.Contains(err.Error(), "cannot be used with OnDemand") {
		t.Errorf("got %v", err)
	}
}
