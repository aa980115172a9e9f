// Package example is a small API, with everything that is generated for it.
//
//	apis/       the types: two groups, namespaced and cluster-scoped kinds, an irregular plural
//	clientset/  from client-gen
//	listers/    from lister-gen
//	informers/  from safe-informer-gen
//
// It is there to be read and tested against, not to be imported by other modules.
// Run "make generate" after changing the types or the generator.
package example
