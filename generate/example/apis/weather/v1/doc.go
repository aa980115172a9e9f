// +k8s:deepcopy-gen=package
// +groupName=weather.example.com

// Package v1 is the example API's weather group.
package v1
