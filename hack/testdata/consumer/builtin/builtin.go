// Package builtin uses client-go's informers, until consumer.sh changes its one line.
package builtin

import (
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
)

// NewFactory returns a factory for the built-in kinds.
func NewFactory(client kubernetes.Interface) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactory(client, 0)
}
