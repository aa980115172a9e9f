package controllerruntime

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/kubebuilder/controller"
	"github.com/safeinformer/safeinformer/hack/kubebuilder/webhook"
)

// manifest reads one of the example's, and names it after a namespace.
func (c *cluster) manifest(file, namespace string, into client.Object) {
	data, err := os.ReadFile("../kubebuilder/config/" + file)
	must(c.T, err)
	must(c.T, yaml.UnmarshalStrict(data, into))
	into.SetName(namespace)
}

// exampleUser returns one that has the example's role, and no other.
func (c *cluster) exampleUser(namespace string) *server.User {
	user, err := running.User(c.ctx, namespace, "labeller")
	must(c.T, err)
	var role rbacv1.ClusterRole
	c.manifest("role.yaml", namespace, &role)
	must(c.T, c.direct.Create(c.ctx, &role))
	must(c.T, c.direct.Create(c.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
	}))
	must(c.T, user.AwaitAllowed(c.ctx, authorizationv1.ResourceAttributes{Resource: "configmaps", Verb: "list"}, true))
	return user
}

// runExample returns once the example leads, and the server calls its webhook for one namespace.
func (c *cluster) runExample(namespace string) *replica {
	options := c.electing(namespace)
	options.Scheme = runtime.NewScheme() // The test's client must not read it.
	must(c.T, errors.Join(clientscheme.AddToScheme(options.Scheme), gardenv1.AddToScheme(options.Scheme)))
	r := c.replica(c.exampleUser(namespace).Access, options)
	must(c.T, controller.SetupCactusController(r))
	must(c.T, webhook.SetupCactusWebhookWithManager(r))
	c.start(r)
	c.awaitLeaderMetric(namespace, 1)

	pem, err := certificate()
	must(c.T, err)
	var hooks admissionv1.MutatingWebhookConfiguration
	c.manifest("webhook.yaml", namespace, &hooks)
	hook := &hooks.Webhooks[0]
	hook.ClientConfig = admissionv1.WebhookClientConfig{URL: new(r.webhooks + *hook.ClientConfig.Service.Path), CABundle: pem[0]}
	hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	must(c.T, c.direct.Create(c.ctx, &hooks))
	c.eventually("the server calls the webhook", func() bool {
		trial := cactus(namespace, "trial", "")
		return c.direct.Create(c.ctx, trial, client.DryRunAll) == nil && trial.Spec.Water == webhook.DefaultWater
	})
	return r
}

// awaitLabel waits until a cactus owns a label with that text, and says that it has been observed.
func (c *cluster) awaitLabel(plant *gardenv1.Cactus, text map[string]string) *corev1.ConfigMap {
	c.Helper()
	label := &corev1.ConfigMap{}
	c.eventually(fmt.Sprintf("the label of %s says %v", plant.Name, text), func() bool {
		label = &corev1.ConfigMap{}
		must(c.T, c.direct.Get(c.ctx, client.ObjectKeyFromObject(plant), plant))
		must(c.T, client.IgnoreNotFound(c.direct.Get(c.ctx, client.ObjectKeyFromObject(plant), label)))
		return maps.Equal(label.Data, text) && metav1.IsControlledBy(label, plant) && plant.Status.ObservedGeneration == plant.Generation
	})
	return label
}

func (c *cluster) awaitEvent(about *gardenv1.Cactus) {
	c.Helper()
	c.eventually("there is an event about "+about.Name, func() bool {
		var events eventsv1.EventList
		must(c.T, c.direct.List(c.ctx, &events, client.InNamespace(about.Namespace)))
		return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Regarding.UID == about.UID && e.Regarding.Kind == "Cactus" })
	})
}

func TestTheExample(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	c.runExample(namespace)
	plant := cactus(namespace, "a", namespace)
	must(t, c.direct.Create(c.ctx, plant))
	c.awaitLabel(plant, map[string]string{"water": "50"})
	c.awaitEvent(plant)

	// The field index leads from a greenhouse to its cacti, and the owner from a label to its cactus.
	must(t, c.direct.Create(c.ctx, &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Spec: gardenv1.GreenhouseSpec{Temperature: 30}}))
	warm := map[string]string{"water": "50", "temperature": "30"}
	must(t, c.direct.Delete(c.ctx, c.awaitLabel(plant, warm)))
	c.awaitLabel(plant, warm)

	// The next round has the index too, and the webhook serves in between.
	release := c.steal(namespace)
	c.awaitLeaderMetric(namespace, 0)
	late := cactus(namespace, "b", namespace)
	must(t, c.direct.Create(c.ctx, late))
	release()
	c.awaitLabel(late, warm)
	greenhouse := &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	must(t, c.direct.Delete(c.ctx, greenhouse))
	c.awaitLabel(late, map[string]string{"water": "50"})
}

// The race detector is what fails this on controller-runtime's manager.
func TestTheExampleSurvivesAnAddToSchemeLoop(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	r := c.runExample(namespace)
	stop := c.repeat(func() error {
		time.Sleep(time.Millisecond)
		return errors.Join(gardenv1.AddToScheme(r.GetScheme()), corev1.AddToScheme(r.GetScheme()), eventsv1.AddToScheme(r.GetScheme()))
	})
	for n := range 10 {
		plant := cactus(namespace, fmt.Sprint("cactus-", n), "nowhere")
		must(t, c.direct.Create(c.ctx, plant))
		c.awaitLabel(plant, map[string]string{"water": "50"})
		c.awaitEvent(plant)
	}
	if rounds := stop(); rounds < 2 {
		t.Errorf("the loop made %d rounds", rounds)
	}
}
