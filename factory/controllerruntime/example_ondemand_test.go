package controllerruntime_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func ExampleOnDemand() {
	config, options := clusterWithSecrets("tls", "registry", "backup")
	mgr, err := controllerruntime.NewManager(config, options, controllerruntime.OnDemand(&corev1.Secret{}))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			log.Fatal(err)
		}
	})
	<-mgr.Elected()

	// This opens a watch of the one Secret, of which a controller that Watches Secrets then hears.
	var secret corev1.Secret
	if err := mgr.GetClient().Get(ctx, client.ObjectKey{Namespace: "gateway", Name: "tls"}, &secret); err != nil {
		log.Fatal(err)
	}
	fmt.Println("read:", secret.Name)
	fmt.Println("cached:", mgr.GetInformers().InformerStatus().Informers[0].Objects)
	stop()
	running.Wait()
	// Output:
	// read: tls
	// cached: 1
}

// clusterWithSecrets returns what a manager needs to reach a server in memory.
func clusterWithSecrets(names ...string) (*rest.Config, manager.Options) {
	server, secrets := apitest.New(), apitest.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"), Resource: "secrets"}
	server.Serve(secrets)
	for _, name := range names {
		server.Store(secrets, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "gateway", Name: name}})
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(secrets.GroupVersionKind, meta.RESTScopeNamespace)
	options := manager.Options{MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil }}
	options.Metrics.BindAddress = "0"
	return server.Config(), options
}
