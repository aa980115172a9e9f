package listwatch

import "k8s.io/apimachinery/pkg/util/resourceversion"

// Reached reports whether version is known to be target or later.
func Reached(version, target string) bool {
	order, err := resourceversion.CompareResourceVersion(version, target)
	return err == nil && order >= 0
}

// Orderable reports whether version can be compared with others.
func Orderable(version string) bool { return Reached(version, version) }

// isVersion reports whether v names a state, rather than "any" or "latest".
func isVersion(v string) bool { return v != "" && v != "0" }
