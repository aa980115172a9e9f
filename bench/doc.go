// Package bench measures the informers beside client-go's, through the public API.
//
//	go test -bench '^BenchmarkCache$/work=pods$' -benchtime 1x -count 6 ./bench -objects 2000 | tee results.txt
//	benchstat -col /impl results.txt
//
// Replies are encoded beforehand and read from memory, so neither a server nor a
// network is in any figure. The figure to compare is cpu-ns, the CPU time of the
// whole process, garbage collection included. Unlike ns/op, it counts every
// goroutine and leaves out time spent waiting for a core. For listers and schemes
// it is the time of the reading thread only. BenchmarkHandlerChurn keeps every core
// busy, so it reports elapsed time.
//
// In BenchmarkOwnPods, and those whose names begin with BenchmarkOperator, impl=client-go is
// controller-runtime's cache.
//
// Each benchmark fails unless every object and event arrived.
package bench
