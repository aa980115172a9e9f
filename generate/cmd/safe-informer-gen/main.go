// Command safe-informer-gen writes informer factories that can stop and restart.
//
// It takes informer-gen's flags and writes the same packages, so a program
// written for informer-gen's output compiles unchanged:
//
//	go tool safe-informer-gen \
//	    --output-dir pkg/informers --output-pkg example.com/app/pkg/informers \
//	    --versioned-clientset-package example.com/app/pkg/clientset/versioned \
//	    --listers-package example.com/app/pkg/listers \
//	    ./apis/...
//
// For an API whose informer types must stay those of its own module, it writes
// only a factory over them:
//
//	go tool safe-informer-gen --output-dir pkg/gateway \
//	    --informers-package sigs.k8s.io/gateway-api/pkg/client/informers/externalversions
//
// If it fails, it says why, exits with status 1, and leaves earlier output as it was.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/code-generator/cmd/informer-gen/args"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/generate/internal/informergen"
)

func main() {
	// informer-gen reports a breach of --lint-rules with klog.Fatal. Nothing has been written by then.
	klog.OsExit = func(int) { os.Exit(1) }
	err := run(os.Args[1:])
	klog.Flush()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "safe-informer-gen:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	flags := pflag.NewFlagSet("safe-informer-gen", pflag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: safe-informer-gen FLAGS PACKAGE...\n       safe-informer-gen --informers-package PACKAGE --output-dir DIR\n\n%s", flags.FlagUsages())
	}
	options := informergen.Options{Args: *args.New()}
	options.AddFlags(flags)
	flags.StringVar(&options.InformersPackage, "informers-package", "",
		"the import path of a factory that informer-gen wrote: keep its types, and write only a factory over them into --output-dir")

	// Scripts pass klog's flags to every generator, but only -v is worth showing.
	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	logging.VisitAll(func(f *flag.Flag) {
		converted := pflag.PFlagFromGoFlag(f)
		converted.Hidden = f.Name != "v"
		flags.AddFlag(converted)
	})

	if err := flags.Parse(arguments); err != nil {
		return err
	}
	return informergen.Run(options, flags.Args())
}
