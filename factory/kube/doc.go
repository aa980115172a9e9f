// Package kube is the informer factory for the built-in kinds.
//
// It takes the place of k8s.io/client-go/informers. Its factory is assignable to
// that package's SharedInformerFactory and its accessors return client-go's own
// types, so both can be handed to code that knows only client-go. The informers
// behind them are this module's.
//
// Constructors of client-go's that are called directly, as in core.New(f,
// namespace, tweak) or NewPodInformer, still build client-go's informers.
package kube
