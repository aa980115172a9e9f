#!/usr/bin/env bash
set -euo pipefail
# With a vendor directory, the go command names the module's own directory only under -mod=readonly.
source "$(go list -mod=readonly -m -f '{{.Dir}}' k8s.io/code-generator)/kube_codegen.sh"

kube::codegen::gen_client --with-watch --boilerplate hack/boilerplate.go.txt \
    --output-dir pkg --output-pkg example.com/app/pkg ./apis
go tool safe-informer-gen --go-header-file hack/boilerplate.go.txt \
    --output-dir pkg/informers --output-pkg example.com/app/pkg/informers \
    --versioned-clientset-package example.com/app/pkg/clientset/versioned \
    --listers-package example.com/app/pkg/listers ./apis/...
