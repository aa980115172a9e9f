package leader

import (
	"context"
	"net/http"
	"regexp"
)

// reviewPath matches the questions about a token or a permission, which are posted and store
// nothing. A standby asks them to guard its own endpoints.
var reviewPath = regexp.MustCompile(`/apis/(authentication|authorization)\.k8s\.io/[^/]+/(namespaces/[^/]+/)?[a-z]+reviews$`)

// needsTerm reports whether a request is one that only the leader may make.
func needsTerm(request *http.Request) bool {
	if request.Context().Value(electionKey{}) != nil {
		return false
	}
	switch request.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions:
		// Over WebSocket, exec, attach and port-forward begin with a GET.
		return asksToUpgrade(request.Header) && request.URL.Query().Get("watch") != "true"
	case http.MethodPost:
		return !reviewPath.MatchString(request.URL.Path)
	}
	return true
}

// asksToUpgrade looks for the list of stream protocols too, because client-go adds the
// Upgrade header only below a transport's wrappers.
func asksToUpgrade(header http.Header) bool {
	return header.Get("Upgrade") != "" || header.Get("Sec-WebSocket-Protocol") != "" || header.Get("X-Stream-Protocol-Version") != ""
}

type electionKey struct{}

// forElection marks the context of an elector's own requests, which every gate lets by.
func forElection(ctx context.Context) context.Context {
	return context.WithValue(ctx, electionKey{}, true)
}
