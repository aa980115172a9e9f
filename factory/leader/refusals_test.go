package leader_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/cert"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func answering(err *apierrors.StatusError) fault {
	return func(*world, *http.Request) (*http.Response, error) { return refusal(err), nil }
}

func failing(err error) fault {
	return func(*world, *http.Request) (*http.Response, error) { return nil, err }
}

var unauthorized = answering(apierrors.NewUnauthorized("Unauthorized"))

// tlsError returns what a client gets from crypto/tls, once edit has spoilt a working pair.
func tlsError(t *testing.T, edit func(client, server *tls.Config)) error {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey("server", nil, nil)
	expectError(t, "generating a certificate", err, nil)
	pair, err := tls.X509KeyPair(certificate, key)
	expectError(t, "parsing it", err, nil)
	client := &tls.Config{ServerName: "server", RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	client.RootCAs.AppendCertsFromPEM(certificate)
	server := &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: x509.NewCertPool()}
	edit(client, server)

	// A net.Pipe has no buffer, so an alert would block against the rest of a handshake.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer func() { _ = listener.Close() }()
	serving.Go(func() {
		if conn, err := listener.Accept(); err == nil {
			_ = tls.Server(conn, server).Handshake()
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	})
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer func() { _ = conn.Close() }()
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

// wrappingLock adds to the errors of its reads.
type wrappingLock struct{ resourcelock.Interface }

func (l wrappingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		err = fmt.Errorf("wrapped: %w", err)
	}
	return record, raw, err
}

func TestRefusedCredentialsEndRunAfterALoss(t *testing.T) {
	for name, cause := range map[string]error{
		"401":               nil,
		"unknown server":    tlsError(t, func(client, _ *tls.Config) { client.RootCAs = x509.NewCertPool() }),
		"misnamed server":   tlsError(t, func(client, _ *tls.Config) { client.ServerName = "other" }),
		"a custom verifier": x509.UnknownAuthorityError{},
		"unknown client": tlsError(t, func(_, server *tls.Config) {
			server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		}),
		"no client certificate": tlsError(t, func(client, server *tls.Config) {
			client.Certificates, server.ClientAuth = nil, tls.RequireAnyClientCert
		}),
	} {
		for _, ownLock := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", own lock: ", ownLock), func(t *testing.T) {
				inWorld(t, func(w *world) {
					a := w.replica(leader.Config{Identity: "a"})
					if ownLock {
						var err error
						a.Elector, err = leader.NewWithLock(wrappingLock{a.lock("default", "lock", "a")}, leader.Config{})
						expectError(w, "NewWithLock", err, nil)
					}
					a.start(obedient)
					if a.set(unauthorized); cause != nil {
						a.set(failing(cause))
					}
					w.at(42*s - 1) // The term ended at 12s.
					a.is(leader.Unreachable, 1)
					w.at(47 * s)
					a.is(leader.Idle, 1)
					if cause != nil {
						expectError(w, "Run", a.result(), cause)
					} else if !apierrors.IsUnauthorized(a.result()) {
						w.Errorf("Run returned %v", a.result())
					}
				})
			})
		}
	}
}

func TestAnyOtherOutcomeStartsTheCountAgain(t *testing.T) {
	for name, other := range map[string]fault{
		"an outage": refused,
		"403":       answering(apierrors.NewForbidden(leases, "lock", errors.New("no role"))),
		"another alert": failing(tlsError(t, func(client, server *tls.Config) {
			client.MinVersion, server.MaxVersion = tls.VersionTLS13, tls.VersionTLS12
		})),
		"a broken pipe": failing(syscall.EPIPE),
		"a good read":   only(http.MethodPut, unauthorized),
		"a term":        nil,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a := w.named("a", obedient)
				a.set(unauthorized)
				w.at(40 * s)
				a.set(other)
				w.at(200 * s)
				a.set(unauthorized)
				w.at(225 * s)
				expect(w, "the state", a.Status().State, leader.Unreachable)
				w.at(250 * s)
				expect(w, "the state later", a.Status().State, leader.Idle)
			})
		})
	}
}

func TestAnAlertThatHTTP2HidesDoesNotStartTheCountAgain(t *testing.T) {
	alert := tlsError(t, func(client, server *tls.Config) {
		client.Certificates, server.ClientAuth = nil, tls.RequireAnyClientCert
	})
	for _, hidden := range []error{syscall.EPIPE, errors.New("http2: client conn could not be established")} {
		inWorld(t, func(w *world) {
			a := w.named("a", obedient)
			a.set(failing(alert))
			w.at(20 * s)
			a.set(failing(hidden))
			w.at(time.Minute)
			a.is(leader.Unreachable, 1)
			a.set(failing(alert))
			w.at(time.Minute + 5*s)
			a.is(leader.Idle, 1)
			expectError(w, "Run", a.result(), alert)
		})
	}
}

// client-go does the same.
func TestRefusedCredentialsAreRetriedUntilALeaseIsLost(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		a.set(unauthorized)
		w.at(time.Minute)
		a.is(leader.Idle, 1)
		a.start(obedient)
		w.at(time.Hour)
		a.is(leader.Unreachable, 1)
	})
}
