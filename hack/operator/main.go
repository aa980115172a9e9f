// Command operator is a sample controller for the example API. It gives each Cactus a
// ConfigMap, follows tenants and its configuration while it runs, and outlives its lease.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/kubernetes"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/factory/metrics"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	clientscheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/scheme"
)

type options struct {
	kubeconfig, config, listen string
	checkConfig                bool
	shard                      shard
	election                   leader.Config
}

// defaultElection waits for stuck work, which is safe since every write is gated.
var defaultElection = leader.Config{Namespace: "garden", Name: "gardener", WaitForStuckWork: true}

func main() {
	// From here on, no AddToScheme can crash the clientsets' calls.
	scheme.Isolate(clientscheme.Scheme, &clientscheme.Codecs, &clientscheme.ParameterCodec)
	scheme.Isolate(kubescheme.Scheme, &kubescheme.Codecs, &kubescheme.ParameterCodec)

	o := options{election: defaultElection}
	flags := flag.NewFlagSet("operator", flag.ExitOnError)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "A kubeconfig file. The default is kubectl's, and then the pod's service account.")
	flags.StringVar(&o.config, "config", "config.yaml", "The configuration file. It is read again when it changes, and on SIGHUP.")
	flags.BoolVar(&o.checkConfig, "check-config", false, "Print what the configuration file means, and exit.")
	flags.StringVar(&o.listen, "listen", ":8080", "The address of /healthz, /readyz and /metrics.")
	flags.Func("shard", "Work on one part of the namespaces, as `INDEX/COUNT` from 0/3 to 2/3. Each index has its own Lease.", o.shard.parse)
	o.election.AddFlags(flags)
	klog.InitFlags(flags)
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	if flags.NArg() > 0 {
		exit(fmt.Errorf("unexpected argument %q; a boolean flag takes its value after =", flags.Arg(0)))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	exit(run(ctx, o))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		klog.FlushAndExit(100*time.Millisecond, 1)
	}
	klog.FlushAndExit(klog.ExitFlushTimeout, 0)
}

func run(ctx context.Context, o options) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	file := readFile(o.config)
	config, err := file.parse()
	if err != nil {
		return err
	}
	if o.checkConfig {
		_, err := fmt.Println(config)
		return err
	}

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	restConfig, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return err
	}
	o.election.Name = o.shard.lease(o.election.Name)
	elector, err := leader.New(restConfig, o.election)
	if err != nil {
		return err
	}
	restConfig.Wrap(elector.WriteGate()) // Clients that are built from here on write only in a term.
	garden, err := versioned.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	core, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}

	informers := newCaches(garden, core, o.shard)
	all := factory.Group(informers.group, informers.cluster)
	prometheus.MustRegister(metrics.NewCollector("garden", all), metrics.NewElectionCollector("garden", elector))
	server := newServer(all, elector)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := informers.apply(ctx, config); err != nil && ctx.Err() == nil {
		return err
	}
	var background sync.WaitGroup
	failed := make(chan error, 1)
	background.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed <- err
			cancel(err)
		}
	})
	background.Go(func() { followFile(ctx, file, hangups, informers.apply) })

	err = elector.Run(ctx, func(term context.Context) error { return runTerm(term, garden, core, informers) })
	cancel(err)
	err = errors.Join(err, server.Close())
	background.Wait()
	informers.wait()
	close(failed)
	return errors.Join(err, <-failed)
}

func newServer(informers factory.Lifecycle, elector *leader.Elector) *http.Server {
	mux := http.NewServeMux()
	// This fails for work that is stuck, and not in an outage, which a restart would not cure.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := elector.Check(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprintf(w, "ok\nelection: %s\n", elector.Status().State) // The prober has gone.
	})
	mux.Handle("GET /readyz", factory.Readiness(informers))
	mux.Handle("GET /metrics", promhttp.Handler())
	return &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
}
