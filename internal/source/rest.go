package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/internal/peek"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// restSource makes a client's requests with our codecs. It cannot borrow the
// client's rest.Requests, which decode error replies with the global scheme. It
// builds its own on the same URL, HTTP client and rate limiter.
type restSource struct {
	client peek.Client
	// base is the URL of the group and version.
	base        *url.URL
	content     rest.ClientContentConfig
	parameters  runtime.ParameterCodec
	decoder     *wire.Decoder
	noWatchList bool
	// scopeUnknown says that the resource may have no namespaces.
	scopeUnknown bool

	listAccept, watchAccept string
}

func (s *restSource) DecodingWith(options wire.Options) Source {
	other := *s
	options.DropManagedFields = options.DropManagedFields || s.decoder.DropsManagedFields()
	other.decoder = s.decoder.With(options)
	return &other
}

func (s *restSource) Server() string {
	root := s.client.REST.Get().AbsPath("/").URL()
	return root.Scheme + "://" + root.Host + root.Path
}

func (s *restSource) Abilities() Abilities {
	return Abilities{
		Abilities:          retry.Abilities{StreamsLists: !s.noWatchList, Resumes: true, SkipsLimiter: true},
		MayBeClusterScoped: s.scopeUnknown && s.client.Namespace != "",
		Timeout:            cmp.Or(s.client.REST.Client, http.DefaultClient).Timeout,
	}
}

func (s *restSource) get(accept string) (*exchange, error) {
	e := &exchange{}
	client, err := rest.NewRESTClient(s.base, "", s.content, s.client.REST.GetRateLimiter(), e.through(s.client.REST.Client))
	if err != nil {
		return nil, err
	}
	e.request = client.Get().
		MaxRetries(0). // The plan decides when to try again.
		WarningHandlerWithContext(s.client.Warnings).
		SetHeader("Accept", accept)
	return e, nil
}

func (s *restSource) getCollection(accept string, options metav1.ListOptions) (*exchange, error) {
	e, err := s.get(accept)
	if err != nil {
		return nil, err
	}
	var timeout time.Duration
	if options.TimeoutSeconds != nil {
		timeout = time.Duration(*options.TimeoutSeconds) * time.Second
	}
	e.request.
		NamespaceIfScoped(s.client.Namespace, s.client.Namespace != "").
		Resource(s.client.Resource).
		Timeout(timeout).
		VersionedParams(&options, s.parameters)
	return e, nil
}

func (s *restSource) List(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	return s.readList(ctx, s.listAccept, s.decoder, options, visit)
}

func (s *restSource) ListMetadata(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	if s.decoder.HasUnusualLists() {
		return s.List(ctx, options, visit)
	}
	accept := acceptMetadata("PartialObjectMetadataList", strings.Contains(s.listAccept, runtime.ContentTypeProtobuf))
	return s.readList(ctx, accept, wire.NewMetadataDecoder(wire.Options{DropManagedFields: true}), options, visit)
}

// acceptMetadata ends in plain JSON: a server that cannot trim its objects sends
// them whole, which also decodes.
func acceptMetadata(kind string, protobuf bool) string {
	as := ";as=" + kind + ";g=meta.k8s.io;v=v1"
	accept := runtime.ContentTypeJSON + as + "," + runtime.ContentTypeJSON
	if protobuf {
		accept = runtime.ContentTypeProtobuf + as + "," + accept
	}
	return accept
}

func (s *restSource) readList(ctx context.Context, accept string, decoder *wire.Decoder, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	e, err := s.getCollection(accept, options)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	var position metav1.ListMeta
	err = e.read(ctx, s.template(), func(body io.Reader) (err error) {
		// One frame is reused, so that making it a payload allocates nothing.
		frame := new(wire.Frame)
		position, err = decoder.List(body, e.contentType(), func(next wire.Frame) error {
			*frame = next
			return visit(frame)
		})
		return err
	})
	if errors.Is(err, wire.ErrTruncated) {
		return position, fmt.Errorf("%w: %w", retry.ErrListCut, err)
	}
	return position, fromWire(err)
}

// template is the collection's URL as client-go labels its metrics.
func (s *restSource) template() url.URL {
	if s.client.Namespace == "" {
		return *s.base.JoinPath(s.client.Resource)
	}
	template := *s.base
	template.Path += "/namespaces/{namespace}/" + s.client.Resource
	return template
}

// discover returns the resources of the group and version. Any user may read them.
func (s *restSource) discover(ctx context.Context) ([]metav1.APIResource, error) {
	var served metav1.APIResourceList
	e, err := s.get(runtime.ContentTypeJSON)
	if err == nil {
		err = e.read(ctx, *s.base, func(body io.Reader) error {
			return json.NewDecoder(io.LimitReader(body, wire.MaxFrameBytes)).Decode(&served)
		})
	}
	return served.APIResources, err
}

var errNotDiscovered = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: "discovery does not list the resource",
}}

func (s *restSource) IsClusterScoped(ctx context.Context) (bool, error) {
	served, err := s.discover(ctx)
	if err != nil {
		return false, err
	}
	at := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Name == s.client.Resource })
	if at < 0 {
		return false, errNotDiscovered
	}
	return !served[at].Namespaced, nil
}

func (s *restSource) Watch(ctx context.Context, options metav1.ListOptions) (Stream, error) {
	options.Watch = true
	e, err := s.getCollection(s.watchAccept, options)
	if err != nil {
		return nil, err
	}
	e.request.Throttle(nil) // As in client-go, watches are not rate limited.
	body, err := e.open(ctx)
	if err != nil {
		return nil, err
	}
	w := &wireStream{body: body}
	if w.events, err = s.decoder.Stream(body, e.contentType()); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// wireStream decodes a watch reply on the goroutine that reads it.
type wireStream struct {
	body   io.Closer
	events *wire.Stream
	frame  wire.Frame
}

func (w *wireStream) Next() (kind watch.EventType, _ Payload, err error) {
	kind, w.frame, err = w.events.Next()
	return kind, &w.frame, fromWire(err)
}

func (w *wireStream) Buffered() bool { return w.events.Buffered() }

func (w *wireStream) Close() { _ = w.body.Close() } // We want nothing more from it.

// fromWire tells a broken connection, after which a watch can resume, from bytes
// that it would fail on again.
func fromWire(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, wire.ErrTruncated):
		return fmt.Errorf("%w: %w", retry.ErrConnectionLost, err)
	case errors.Is(err, wire.ErrTooLarge):
		return fmt.Errorf("%w: %w", retry.ErrBadObject, err)
	default:
		return err
	}
}
