//go:build unix

package election

import (
	"context"
	"io"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/remotecommand"
)

// testGatedClients checks the gate against the requests that client-go really makes.
func testGatedClients(c *cluster) {
	config := c.Config() // The proxy does not carry upgrades.
	config.DisableCompression = true
	a := c.replicaOn(nil, config, "a", steady)
	config.Wrap(a.WriteGate())
	client := kubernetes.NewForConfigOrDie(config)
	configMaps := client.CoreV1().ConfigMaps(c.namespace)

	// There is no such pod, so a session that is let by gets the server's "not found".
	url := client.CoreV1().RESTClient().Post().Namespace(c.namespace).Resource("pods").Name("absent").SubResource("exec").Param("stdout", "true").URL()
	spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, url)
	must(c, err)
	websocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, url.String())
	must(c, err)
	execGives := func(want string) {
		c.Helper()
		for _, executor := range []remotecommand.Executor{spdy, websocket} {
			if err := executor.StreamWithContext(c.Context(), remotecommand.StreamOptions{Stdout: io.Discard}); err == nil || !strings.Contains(err.Error(), want) {
				c.Errorf("%T: got %v, want %q", executor, err, want)
			}
		}
	}

	execGives("this replica is not leading")
	stream, err := configMaps.Watch(c.Context(), metav1.ListOptions{ResourceVersion: "0"})
	must(c, err)
	defer stream.Stop()
	_, err = client.AuthorizationV1().SelfSubjectAccessReviews().Create(c.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/metrics"}},
	}, metav1.CreateOptions{})
	must(c, err)

	leading := make(chan struct{}, 1)
	a.start(func(term context.Context) error {
		leading <- struct{}{}
		return obedient(term)
	})
	<-leading
	execGives("not found")
	// The reply is too long to arrive with its header.
	large := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "large"}, Data: map[string]string{"text": strings.Repeat("x", 900_000)}}
	_, err = configMaps.Create(c.Context(), large, metav1.CreateOptions{})
	must(c, err)
	if seen, ok := (<-stream.ResultChan()).Object.(*corev1.ConfigMap); !ok || seen.Name != large.Name {
		c.Error("the watch that began outside the term did not see the write")
	}
}
