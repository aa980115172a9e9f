//go:build !safe

package main

import "k8s.io/client-go/informers"

var newFactory = informers.NewSharedInformerFactory
