// +k8s:deepcopy-gen=package
// +groupName=garden.example.com

// Package v1 is the example API's garden group.
package v1
