// Package scheme is shaped like a clientset's.
package scheme

import "k8s.io/apimachinery/pkg/runtime"

var (
	Scheme                 = runtime.NewScheme()
	Codecs, ParameterCodec any
)
