package differential

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

var configurations = map[string]func(*rest.Config){
	"default":       func(*rest.Config) {},
	"no limiter":    func(c *rest.Config) { c.RateLimiter, c.QPS = nil, -1 },
	"QPS unset":     func(c *rest.Config) { c.RateLimiter = nil },
	"QPS and Burst": func(c *rest.Config) { c.RateLimiter, c.QPS, c.Burst = nil, 50, 20 },
	"slow limiter":  func(c *rest.Config) { c.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(1, 1) },
	"Timeout":       func(c *rest.Config) { c.Timeout = 47 * time.Second },
	"protobuf first": func(c *rest.Config) {
		c.ContentType, c.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	},
	"JSON only": func(c *rest.Config) {
		c.ContentType, c.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	},
	"identity": func(c *rest.Config) {
		c.UserAgent, c.BearerToken, c.Impersonate.UserName = "gardener/1.0", "not-a-secret", "gardener"
		c.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
			return transport.NewAuthProxyRoundTripper("proxy", "", []string{"gardeners"}, nil, next)
		}
	},
}

func TestHealthyServerGetsTheSameRequests(t *testing.T) {
	for name, configure := range configurations {
		for server, habits := range kubeAPIServers {
			atEachSize(t, name+"/"+server, func(t *testing.T, streams int) {
				s := scenario{habits: habits, configure: configure, episodes: []episode{{nil, endQuietly, expectations{}}}}
				if streams == 1 {
					s.extra = 510 // More than a page.
				}
				ours, theirs := compare(t, t, s, streams)
				apitest.Equal(t, "requests, from client-go's to ours", describe(ours.requests), describe(theirs.requests)...)
			})
		}
	}
}

func TestConfigurationsWhenConnectionsDrop(t *testing.T) {
	for _, name := range []string{"QPS unset", "slow limiter", "Timeout"} {
		atEachSize(t, name, func(t *testing.T, streams int) {
			dropped := episode{nil, drop, expectations{recoverWithin: 2 * time.Second, sharedChecks: true}}
			compare(t, t, scenario{habits: newEtcd, configure: configurations[name], episodes: []episode{dropped}}, streams)
		})
	}
}

// describe returns a sorted line for each request, with all of it but the random timeout.
func describe(requests []apitest.Request) []string {
	lines := make([]string, len(requests))
	for i, r := range requests {
		query := r.URL.Query()
		if seconds := query.Get("timeoutSeconds"); seconds != "" {
			query.Set("timeoutSeconds", "some")
			if random, _ := time.ParseDuration(seconds + "s"); query.Get("timeout") == random.String() {
				query.Set("timeout", "the same")
			}
		}
		lines[i] = fmt.Sprint(r.Method, " ", r.URL.Host, r.URL.Path, "?", query.Encode(), " ", r.Header)
	}
	slices.Sort(lines)
	return lines
}
