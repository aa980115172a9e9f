package factory

import (
	"fmt"
	"net/http"
	"strings"
)

// Readiness returns a handler for /readyz. It answers 200 while [Status.Ready]
// holds, and otherwise 503 with the state of each informer that is not ready. With
// ?verbose the body is the whole status, errors included.
func Readiness(f Lifecycle) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		status := f.InformerStatus()
		body := summarize(status)
		if request.URL.Query().Has("verbose") {
			body = status.String()
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if !status.Ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte(body)) // The prober has gone.
	})
}

func summarize(status Status) string {
	if status.Ready {
		return "ok\n"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "not ready; the factory's state is %s\n", status.State)
	for _, informer := range status.Informers {
		if !informer.Ready {
			fmt.Fprintf(&text, "%s: %s\n", informer.Resource, informer.State)
		}
	}
	return text.String()
}
