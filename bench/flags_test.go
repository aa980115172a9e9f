package bench

import "flag"

// objects is the size of a collection, unless a benchmark says otherwise.
var objects int

var (
	gzipped = flag.Bool("gzip", true, "compress lists, as kube-apiserver does")
	scale   = flag.Bool("scale", false, "run BenchmarkScale and BenchmarkUnsortedScale, which need about 10 GB")
)

func init() { flag.IntVar(&objects, "objects", 10_000, "the size of a collection, 1000 or more") }
