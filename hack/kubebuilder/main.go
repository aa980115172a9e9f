// Command kubebuilder is an operator in the shape that kubebuilder scaffolds, on this module's
// manager. It keeps a ConfigMap beside each Cactus, and has no clientset.
//
// Its CRDs are in hack/internal/crds/example, and its other manifests in config.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/kubebuilder/controller"
	"github.com/safeinformer/safeinformer/hack/kubebuilder/webhook"
)

func main() {
	options := ctrl.Options{Scheme: runtime.NewScheme(), LeaderElectionID: "labeller", LeaderElectionNamespace: "garden"}
	var serving ctrlwebhook.Options
	flag.BoolVar(&options.LeaderElection, "leader-elect", true, "reconcile only while holding the lease")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve /metrics, or 0 for nowhere")
	flag.StringVar(&serving.Host, "webhook-host", "", "the address on which to serve the webhook, or empty for all")
	flag.IntVar(&serving.Port, "webhook-port", ctrlwebhook.DefaultPort, "the port on which to serve the webhook")
	flag.StringVar(&serving.CertDir, "webhook-cert-path", "", "the directory with the webhook's tls.crt and tls.key")
	flag.Parse()
	options.WebhookServer = ctrlwebhook.NewServer(serving)
	ctrl.SetLogger(klog.Background())

	if err := run(options); err != nil {
		fmt.Fprintln(os.Stderr, "kubebuilder:", err)
		os.Exit(1)
	}
}

func run(options ctrl.Options) error {
	if err := errors.Join(clientscheme.AddToScheme(options.Scheme), gardenv1.AddToScheme(options.Scheme)); err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := controllerruntime.NewManager(config, options) // was ctrl.NewManager
	if err != nil {
		return err
	}
	if err := errors.Join(
		controller.SetupCactusController(mgr),
		webhook.SetupCactusWebhookWithManager(mgr),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
	); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
