package kube_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// serve puts the factory on a real clientset, whose requests go to reply.
func (s *subject) serve(reply func(apitest.Request) (*http.Response, error)) {
	server := apitest.New()
	server.Intercept(reply)
	s.SharedInformerFactory = s.build(kubernetes.NewForConfigOrDie(server.Config()), settings{})
}

func inProtobuf(t *testing.T, obj runtime.Object) []byte {
	encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	encoded, err := runtime.Encode(encoder, obj)
	must(t, err)
	return encoded
}

// largePod returns a scenario in which a Pod of a size comes in a list, or else in an event.
func largePod(t *testing.T, size int, listed bool) func(*subject) string {
	large, list, events := pod("shop", "large"), &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "5"}}, []byte(nil)
	large.Spec.NodeName = strings.Repeat("x", size)
	if listed {
		list.Items = append(list.Items, *large)
	} else {
		event, err := (&metav1.WatchEvent{Type: "ADDED", Object: runtime.RawExtension{Raw: inProtobuf(t, large)}}).Marshal()
		must(t, err)
		events = append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
	}
	page := inProtobuf(t, list)
	return func(s *subject) string {
		unsent := events
		s.serve(func(r apitest.Request) (*http.Response, error) {
			switch r.Verb() {
			case apitest.StreamedList:
				return apitest.Failure(apierrors.NewBadRequest("sendInitialEvents is forbidden")), nil
			case apitest.Watch:
				response := apitest.Reply(http.StatusOK, runtime.ContentTypeProtobuf+";stream=watch", unsent)
				unsent = nil
				return response, nil
			default:
				return apitest.Reply(http.StatusOK, runtime.ContentTypeProtobuf, page), nil
			}
		})
		s.pods()
		s.start()
		return fmt.Sprint(s.pods().GetStore().ListKeys())
	}
}

func TestDifferencesOnARealClientset(t *testing.T) {
	differ(t, "An object over 32 MiB, on a real clientset", "[shop/large]", "[]", largePod(t, 32<<20, true))
	differ(t, "An event of 16 to 32 MiB, on a real clientset", "[]", "[shop/large]", largePod(t, 16<<20, false))
	differ(t, "A refused connection", "named: false", "named: true", func(s *subject) string {
		s.serve(func(apitest.Request) (*http.Response, error) {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		})
		s.pods()
		s.start()
		return s.failedWaitNames("connection refused")
	})
	theirPlural := "[networkpolicys]"
	if apitest.SinceV38() {
		theirPlural = "[networkpolicies]"
	}
	differ(t, "The resource in a metric's labels", theirPlural, "[networkpolicies]", func(s *subject) string {
		name, err := cache.NewInformerName(s.Name())
		must(s.T, err)
		s.SharedInformerFactory = s.build(s.client, settings{name: name})
		s.Networking().V1().NetworkPolicies().Informer()
		var taken []string
		for _, resource := range []string{"networkpolicys", "networkpolicies"} {
			if !name.WithResource(networkingv1.SchemeGroupVersion.WithResource(resource)).Reserved() {
				taken = append(taken, resource)
			}
		}
		return fmt.Sprint(taken)
	})
}
