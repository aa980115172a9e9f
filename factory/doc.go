// Package factory holds what every generated informer factory has beyond
// client-go's API: a [Lifecycle], and more options.
//
// A factory is new, running, stopped or shut down:
//
//	new     --Start-------------------------------> running
//	running --Stop, or every stop channel closed--> stopped
//	stopped --Start-------------------------------> running
//	any     --Shutdown----------------------------> shut down, for good
//
// Listers, indexes, handlers and registrations live through a stop. The next
// Start resumes each watch from the last version stored, and handlers get what
// they missed, once. After such a restart, WaitForCacheSync waits until the
// stores have caught up with the server.
//
// Reload changes namespaces, selectors or the client while the factory runs, and
// InformerStatus and [Readiness] tell how its informers are doing.
//
// Every method may be called from any goroutine, in any order, and from a
// handler too.
package factory
