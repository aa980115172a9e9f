package factory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// State is what a factory, an informer or one of its streams is doing. Later
// releases may add states.
type State string

// The states of a factory are NotStarted, Running, Stopped, ShutDown and Failed.
// Those of an informer or a stream are all but Running and ShutDown.
const (
	// NotStarted means requested, and not yet covered by a Start.
	NotStarted State = "NotStarted"
	// Running means that at least one informer is.
	Running State = "Running"
	// Syncing means that a list or a watch is on its way, and nothing has failed.
	Syncing State = "Syncing"
	// Watching means that changes arrive as they happen.
	Watching State = "Watching"
	// Unknown means that the informer has synced, and runs on client-go's loop, which does not
	// say whether its watch is up. See [InformerStatus.RunsOnClientGo].
	Unknown State = "Unknown"
	// Polling means that the server refuses watches, so the informer relists.
	Polling State = "Polling"
	// Retrying means that the last request failed.
	Retrying State = "Retrying"
	// NotInstalled means that the server answers 404.
	NotInstalled State = "NotInstalled"
	// Stopped means that a Start would resume it.
	Stopped State = "Stopped"
	// ShutDown means stopped, or about to be, for good.
	ShutDown State = "ShutDown"
	// Failed means that it cannot run as it is configured.
	Failed State = "Failed"
)

// Status is a factory at one moment. It prints as a table, and marshals to JSON.
// It holds no credentials and no object's contents.
type Status struct {
	State State `json:"state"`
	// Ready says that the factory is usable, and that every informer is ready.
	Ready bool `json:"ready"`
	// Error is what is wrong with the factory's options.
	Error string `json:"error,omitempty"`
	// Informers are in the order in which they were requested.
	Informers []InformerStatus `json:"informers"`
}

// InformerStatus is one informer. State, Version, LastContact and LastError are
// those of the stream that is worst off in each respect.
type InformerStatus struct {
	// Resource is as kubectl takes it, such as deployments.v1.apps. For an informer
	// on a caller's ListerWatcher it is the Go type.
	Resource string `json:"resource"`
	State    State  `json:"state"`
	// Ready says that it is running and has synced, and that no watch has been down, and
	// no freshness proof failing, for longer than [WithReadinessGrace] allows. A resource
	// that has no watch is ready while its lists work.
	Ready   bool `json:"ready"`
	Objects int  `json:"objects"`
	// EncodedObjects are those of them that a controller-runtime cache holds encoded, and EncodedBytes is
	// what they take at rest, apart from keys and indexes.
	EncodedObjects int   `json:"encodedObjects,omitempty"`
	EncodedBytes   int64 `json:"encodedBytes,omitempty"`
	// HeldDecoded is why such a cache holds the others decoded. It is empty for a factory's informer, which always does.
	HeldDecoded string `json:"heldDecoded,omitempty"`
	// Relists counts the lists since the first sync.
	Relists     int       `json:"relists"`
	Version     string    `json:"version,omitempty"`
	LastContact time.Time `json:"lastContact,omitzero"`
	LastError   string    `json:"lastError,omitempty"`
	// Failures counts the lists, watches and freshness proofs that have failed, through every reload
	// and restart. Its keys are unreachable, throttled, server_error, unauthorized, forbidden,
	// not_found, bad_object, out_of_sync and other. What an option excuses is no failure.
	Failures map[string]int `json:"failures,omitempty"`
	// GlobalScheme is why the informer decodes a real server's replies with the clientset's
	// global scheme, where a late AddToScheme can crash it unless scheme.Isolate was called.
	// It is empty if it does not, and for a caller's ListerWatcher, which is not known.
	GlobalScheme string `json:"globalScheme,omitempty"`
	// RunsOnClientGo is why the informer that a constructor has returned could not be taken over, or empty.
	// Its relists, last contact and handlers are then not known, and it stays ready unless client-go
	// reports errors, which it does not for refused connections.
	RunsOnClientGo string `json:"runsOnClientGo,omitempty"`

	Streams  []StreamStatus  `json:"streams,omitempty"`
	Handlers []HandlerStatus `json:"handlers,omitempty"`
	// SetAside has what is wrong with each object that [SetAsideBadObjects] keeps
	// out, by its key.
	SetAside map[string]string `json:"setAside,omitempty"`
}

// StreamStatus is the list/watch loop of one namespace, or of all.
type StreamStatus struct {
	Namespace string `json:"namespace,omitempty"`
	State     State  `json:"state"`
	Version   string `json:"version,omitempty"`
	// LastContact is when the server last sent something, or accepted a watch.
	LastContact time.Time `json:"lastContact,omitzero"`
	// DownSince is when the last working watch ended, if there is none now.
	DownSince time.Time `json:"downSince,omitzero"`
	// LastError is the last failure since then, or that of a freshness proof, with its
	// likely cure.
	LastError string `json:"lastError,omitempty"`
	// LabelSelector and FieldSelector are what the stream's tweak selects. Those inside a
	// caller's ListerWatcher are not known.
	LabelSelector string `json:"labelSelector,omitempty"`
	FieldSelector string `json:"fieldSelector,omitempty"`
	// ShardSelector is that of WithShardSelector or SetShardSelector, unless the tweak sets one.
	ShardSelector string `json:"shardSelector,omitempty"`
}

// HandlerStatus is one registration of a handler.
type HandlerStatus struct {
	// AddedAt is the file and line that added the handler.
	AddedAt string `json:"addedAt"`
	// Backlog is how many calls are waiting for it.
	Backlog int `json:"backlog"`
}

// MaxBacklog returns the longest of the handlers' backlogs.
func (s InformerStatus) MaxBacklog() (longest int) {
	for _, handler := range s.Handlers {
		longest = max(longest, handler.Backlog)
	}
	return longest
}

// String returns a table with a row for each stream, and below it the selectors, the errors and
// the handlers that are behind.
func (s Status) String() string {
	var text, notes strings.Builder
	fmt.Fprintf(&text, "Factory: %s, ready: %t\n", s.State, s.Ready)
	if s.Error != "" {
		fmt.Fprintln(&text, s.Error)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = table.Write([]byte(strings.Join(cells, "\t") + "\n")) } // A Builder takes all.
	row("RESOURCE", "NAMESPACE", "STATE", "VERSION", "CONTACT", "READY", "OBJECTS", "RELISTS", "BACKLOG")
	for _, informer := range s.Informers {
		streams := informer.Streams
		if len(streams) == 0 {
			streams = []StreamStatus{{Namespace: "-", State: informer.State}}
		}
		totals := []string{strconv.FormatBool(informer.Ready), strconv.Itoa(informer.Objects), strconv.Itoa(informer.Relists), strconv.Itoa(informer.MaxBacklog())}
		for _, stream := range streams {
			row(append([]string{informer.Resource, cmp.Or(stream.Namespace, "*"), string(stream.State), cmp.Or(stream.Version, "-"), ago(stream.LastContact)}, totals...)...)
			totals = []string{"-", "-", "-", "-"} // They are the informer's, so they stand once.
		}
		informer.writeNotes(&notes)
	}
	_ = table.Flush() // A Builder takes all.
	return text.String() + notes.String()
}

func (s InformerStatus) writeNotes(notes *strings.Builder) {
	said, selected := false, ""
	for _, stream := range s.Streams {
		given := slices.DeleteFunc([]string{stream.LabelSelector, stream.FieldSelector, stream.ShardSelector}, func(s string) bool { return s == "" })
		if selectors := strings.Join(given, " "); selectors != selected && selectors != "" {
			selected = selectors
			fmt.Fprintf(notes, "%s: selects %s\n", s.Resource, selectors)
		}
		if stream.LastError != "" {
			said = true
			fmt.Fprintf(notes, "%s: %s\n", s.Resource, stream.LastError)
		}
	}
	if !said && s.LastError != "" {
		fmt.Fprintf(notes, "%s: %s\n", s.Resource, s.LastError)
	}
	if s.EncodedObjects > 0 {
		fmt.Fprintf(notes, "%s: %d objects are held encoded, in %d bytes\n", s.Resource, s.EncodedObjects, s.EncodedBytes)
	}
	if s.HeldDecoded != "" {
		fmt.Fprintf(notes, "%s: %d objects are held decoded, because %s\n", s.Resource, max(s.Objects-s.EncodedObjects, 0), s.HeldDecoded)
	}
	if s.GlobalScheme != "" {
		fmt.Fprintf(notes, "%s: reads the clientset's global scheme, because %s\n", s.Resource, s.GlobalScheme)
	}
	if s.RunsOnClientGo != "" {
		fmt.Fprintf(notes, "%s: its watch, relists and handlers are not known: it runs as on client-go, because %s\n", s.Resource, s.RunsOnClientGo)
	}
	for _, key := range slices.Sorted(maps.Keys(s.SetAside)) {
		fmt.Fprintf(notes, "%s: set aside: %s\n", s.Resource, s.SetAside[key])
	}
	for _, handler := range s.Handlers {
		if handler.Backlog > 0 {
			fmt.Fprintf(notes, "%s: %d calls are waiting for the handler added at %s\n", s.Resource, handler.Backlog, handler.AddedAt)
		}
	}
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return time.Since(t).Round(time.Second).String() + " ago"
}
