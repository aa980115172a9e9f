package reflector

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/reflector/internal/peek"
	"github.com/safeinformer/safeinformer/scheme"
)

// restSource makes a typed client's requests with our codecs. It cannot borrow
// the client's rest.Requests, which decode error replies with the global scheme.
// It builds its own on the same URL, HTTP client and rate limiter.
type restSource struct {
	typed       peek.Client
	base        *url.URL
	content     rest.ClientContentConfig
	parameters  runtime.ParameterCodec
	newList     func() runtime.Object
	noWatchList bool
}

func newRESTSource(typed peek.Client, options TypedClientOptions, newList func() runtime.Object) (Source, error) {
	version := typed.REST.APIVersion()
	s := &restSource{
		typed: typed,
		base:  typed.REST.Get().URL(),
		content: rest.ClientContentConfig{
			AcceptContentTypes: typed.Accept,
			GroupVersion:       version,
			Negotiator:         runtime.NewClientNegotiator(options.Registry.Codecs(), version),
		},
		parameters:  options.Registry.ParameterCodec(),
		newList:     newList,
		noWatchList: options.NoWatchList,
	}
	if strings.Contains(typed.Accept, runtime.ContentTypeCBOR) {
		s.content.AcceptContentTypes = runtime.ContentTypeJSON
	}
	return s, s.checkKinds(options.Registry.Snapshot())
}

func (s *restSource) checkKinds(known *scheme.Snapshot) error {
	if _, _, err := known.ObjectKinds(s.newList()); err != nil {
		return fmt.Errorf("register %T in the scheme: %w", s.newList(), err)
	}
	if options := s.content.GroupVersion.WithKind("ListOptions"); !known.Recognizes(options) {
		return fmt.Errorf("the scheme lacks %v: call metav1.AddToGroupVersion for that group", options)
	}
	if status := metav1.Unversioned.WithKind("Status"); !known.Recognizes(status) {
		return fmt.Errorf("the scheme lacks %v: call metav1.AddToGroupVersion", status)
	}
	return nil
}

func (s *restSource) abilities() abilities {
	return abilities{streamsLists: !s.noWatchList, resumes: true}
}

func (s *restSource) request(client *http.Client, options metav1.ListOptions) (*rest.Request, error) {
	restClient, err := rest.NewRESTClient(s.base, "", s.content, s.typed.REST.GetRateLimiter(), client)
	if err != nil {
		return nil, err
	}
	var timeout time.Duration
	if options.TimeoutSeconds != nil {
		timeout = time.Duration(*options.TimeoutSeconds) * time.Second
	}
	return restClient.Get().
		MaxRetries(0). // The plan decides when to try again.
		WarningHandlerWithContext(s.typed.Warnings).
		NamespaceIfScoped(s.typed.Namespace, s.typed.Namespace != "").
		Resource(s.typed.Resource).
		Timeout(timeout).
		VersionedParams(&options, s.parameters), nil
}

func (s *restSource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	request, err := s.request(s.typed.REST.Client, options)
	if err != nil {
		return nil, err
	}
	return decodeList(request.Do(ctx), s.content.Negotiator, s.newList())
}

// untyped knows no kinds, so it decodes any list into what it is given.
var untyped = runtime.NewClientNegotiator(new(scheme.Registry).Codecs(), metav1.SchemeGroupVersion)

func (s *restSource) listMetadata(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	request, err := s.request(s.typed.REST.Client, options)
	if err != nil {
		return nil, err
	}
	const as = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	// A server that cannot trim its objects sends them whole, which also decodes.
	accept := runtime.ContentTypeJSON + as + "," + runtime.ContentTypeJSON
	if strings.Contains(s.content.AcceptContentTypes, runtime.ContentTypeProtobuf) {
		accept = runtime.ContentTypeProtobuf + as + "," + accept
	}
	return decodeList(request.SetHeader("Accept", accept).Do(ctx), untyped, &metav1.PartialObjectMetadataList{})
}

func (s *restSource) watch(ctx context.Context, options metav1.ListOptions) (stream, error) {
	client := *cmp.Or(s.typed.REST.Client, http.DefaultClient)
	reply := &contentTypeRecorder{next: cmp.Or(client.Transport, http.DefaultTransport)}
	client.Transport = reply

	options.Watch = true
	request, err := s.request(&client, options)
	if err != nil {
		return nil, err
	}
	// As in client-go, watches are not rate limited.
	body, err := request.Throttle(nil).Stream(ctx)
	if err != nil {
		return nil, err
	}
	return newWireStream(body, reply.contentType, s.content.Negotiator)
}

// contentTypeRecorder keeps the header that Request.Stream drops.
type contentTypeRecorder struct {
	next        http.RoundTripper
	contentType string
}

func (r *contentTypeRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if response != nil {
		r.contentType = response.Header.Get("Content-Type")
	}
	return response, err
}
