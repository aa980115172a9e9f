package bench

import "flag"

// objects is the size of a collection, unless a benchmark says otherwise.
var objects int

var (
	gzipped = flag.Bool("gzip", true, "compress lists, as kube-apiserver does")
	scale   = flag.Bool("scale", false, "run BenchmarkScale and BenchmarkUnsortedScale, which need about 10 GB")
)

// podFiles are for BenchmarkOwnPods.
var podFiles []string

func init() {
	flag.IntVar(&objects, "objects", 10_000, "the size of a collection, 1000 or more")
	flag.Func("pods", "the absolute path of a `file` from \"kubectl get pods -A -o json --show-managed-fields\"; may be repeated", func(path string) error {
		podFiles = append(podFiles, path)
		return nil
	})
}
