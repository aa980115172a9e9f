package leader

import (
	"fmt"
	"os"
	"strings"
)

// podNamespaceFile is where Kubernetes tells a pod its namespace.
var podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// namespaceOrOwn returns namespace, or if that is empty, the one that this pod runs in.
func namespaceOrOwn(namespace string) (string, error) {
	if namespace != "" {
		return namespace, nil
	}
	text, err := os.ReadFile(podNamespaceFile)
	if err != nil {
		return "", fmt.Errorf("the lease's Namespace is empty, and must be set outside a pod or in one that mounts no service account: %w", err)
	}
	return strings.TrimSpace(string(text)), nil
}
