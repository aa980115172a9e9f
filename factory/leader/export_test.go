package leader

var PodNamespaceFile = &podNamespaceFile
