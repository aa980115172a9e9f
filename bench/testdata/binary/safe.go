//go:build safe

package main

import "github.com/safeinformer/safeinformer/factory/kube"

var newFactory = kube.NewSharedInformerFactory
