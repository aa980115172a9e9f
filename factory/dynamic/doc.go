// Package dynamic has factories for resources that have no Go type here: of whole
// objects as unstructured ones, or of their metadata only.
//
// [Factory] is assignable to client-go's DynamicSharedInformerFactory and to its
// metadatainformer.SharedInformerFactory: as it is up to v0.37, and inside an [Adapter] on
// v0.38. The constructors take the same arguments:
//
//	dynamicinformer.NewDynamicSharedInformerFactory             NewDynamicSharedInformerFactory
//	dynamicinformer.NewDynamicSharedInformerFactoryWithOptions  NewDynamicSharedInformerFactory
//	dynamicinformer.NewFilteredDynamicSharedInformerFactory     NewFilteredDynamicSharedInformerFactory
//	metadatainformer.NewSharedInformerFactory                   NewMetadataSharedInformerFactory
//	metadatainformer.NewSharedInformerFactoryWithOptions        NewMetadataSharedInformerFactory
//	metadatainformer.NewFilteredSharedInformerFactory           NewFilteredMetadataSharedInformerFactory
//
// Name a resource to factory.For and Remove with factory.Resource.
//
// A resource that turns out to be cluster-scoped ignores the factory's namespaces.
// With a fake or a wrapped client that cannot be found out, so give it
// factory.For(resource, WithNamespace("")).
package dynamic
