// Package reflector is client-go's Reflector on this module's list/watch loop, for programs that have a
// store of their own. Change the call of the constructor, and keep the ListerWatcher and the store:
//
//	r := reflector.New(lw, &corev1.Pod{}, store, 0) // was cache.NewReflector
//	go r.RunWithContext(ctx)
//
// It is back within seconds of an outage, ends a watch that has gone silent, and says in its
// [Reflector.Status] why it has not synced. It never reads the store, and remembers no object.
//
// With a ListerWatcher from this package it also decodes the replies itself, which takes less CPU and
// never reads the clientset's global scheme.
package reflector
