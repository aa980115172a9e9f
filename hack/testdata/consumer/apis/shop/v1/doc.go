// +k8s:deepcopy-gen=package
// +groupName=shop.example.com

// Package v1 is the API of a module that uses safeinformer.
package v1
