package shapes

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// pace returns the timings and the least length of an outage. The short ones leave a starved
// process 5 s to renew its lease, and as long again to stop its work.
func pace() (_ timings, outage time.Duration) {
	if os.Getenv("SOAK") != "" {
		return timings{15 * time.Second, 10 * time.Second, 2 * time.Second}, 45 * time.Second
	}
	return timings{12 * time.Second, 6 * time.Second, time.Second}, 8 * time.Second
}

// trial is one shape, run one way.
type trial struct {
	*site
	shape
	program program
	pod     *pod
	// version is what the three ConfigMaps say, and written when each version was complete.
	version string
	written map[string]time.Time
	// besideRival counts the leader's writes that were sent while a rival led.
	besideRival int
}

// outcome counts what went wrong in a trial.
type outcome struct {
	// lostLeases are the exits for that cause, and otherExits the rest.
	lostLeases, otherExits, besideRival, staleReads int
}

func runTrial(t *testing.T, name string, w way) outcome {
	tr := &trial{site: newSite(t), shape: shapes[name], written: map[string]time.Time{}}
	tr.program = program{Shape: name, Way: w, Namespace: tr.namespace, Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	tr.program.Timings, _ = pace()
	tr.create(&corev1.Secret{ObjectMeta: tr.named(leadersSecret)})
	tr.create(&corev1.Secret{ObjectMeta: tr.named(anybodysSecret)})
	tr.create(&rbacv1.RoleBinding{
		ObjectMeta: tr.named("operator"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + tr.namespace}},
	})
	tr.issueCredential("first")
	tr.pod = startPod(t, tr.program)

	tr.awaitWork("the start", time.Time{})
	tr.awaitWork("a late renewal", tr.lateRenewal())
	tr.awaitWork("a rival's term", tr.rivalsTerm())
	tr.awaitWork("an outage", tr.outage())
	if tr.rotates {
		tr.awaitWork("a rotation", tr.rotation())
	}
	return tr.outcome()
}

func (tr *trial) issueCredential(account string) {
	user, err := api.User(tr.Context(), tr.namespace, account)
	must(tr, err)
	must(tr, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: account,
		Contexts:       map[string]*clientcmdapi.Context{account: {Cluster: "proxy", AuthInfo: account}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{account: {Token: user.Token}},
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: tr.proxy.Host, CertificateAuthorityData: tr.proxy.CA}},
	}, tr.program.Kubeconfig))
}

// awaitWork waits until every object has been reconciled since a time, as it is now.
func (tr *trial) awaitWork(after string, since time.Time) {
	for _, name := range objects {
		tr.eventually(fmt.Sprintf("%s is reconciled after %s", name, after), func() bool {
			return slices.ContainsFunc(tr.pod.since(since, reconciled), func(e event) bool { return e.Name == name && e.Value == tr.version })
		})
	}
	if tr.asLeader != nil {
		tr.asLeader(tr, since)
	}
}

// awaitLoss returns a time at which the program was in no term.
func (tr *trial) awaitLoss() time.Time {
	tr.eventually("the term is over", func() bool { return tr.pod.last(began, ended, exited).What != began })
	return time.Now()
}

// change writes to every object. The program must not be leading.
func (tr *trial) change() {
	if !tr.unchanging {
		tr.version = fmt.Sprint(len(tr.written) + 1)
		tr.setVersion(tr.version)
		tr.written[tr.version] = time.Now()
	}
}

// lateRenewal has the server accept renewals, and answer too late. Like the other faults, it returns
// a time after which all work is that of a new term.
func (tr *trial) lateRenewal() time.Time {
	defer tr.proxy.Slow(leases, tr.program.Timings.Lease)()
	return tr.awaitLoss()
}

// rivalsTerm keeps the program from its lease, and from nothing else, until client-go's elector has
// won it. The program is then a healthy standby until that gives it up.
func (tr *trial) rivalsTerm() time.Time {
	reconnect := tr.proxy.Reply(leases, proxy.BadGateway())
	resign := tr.electRival()
	from := time.Now()
	tr.awaitLoss()
	reconnect()
	tr.awaitLeaseRequests(3)
	if tr.asStandby != nil {
		tr.asStandby(tr)
	}

	// Only a round on our cache promises to have the rival's writes even if its watch lags.
	catchUp := func() {}
	if tr.program.Way == inRounds && !tr.ownInformers {
		catchUp = tr.proxy.Stall(plainWatches, 0)
	}
	tr.change()
	if tr.asRival != nil {
		tr.asRival(tr)
	}
	tr.awaitLeaseRequests(3)

	until := time.Now()
	tr.besideRival = len(tr.proxy.Requests(func(r proxy.Request) bool {
		leadersWork := proxy.PathContains("/configmaps")(r) || strings.HasSuffix(r.Path, "/"+leadersSecret)
		return r.Method != http.MethodGet && leadersWork && r.At.After(from)
	}))
	resign()
	tr.awaitLeaseRequests(4)
	catchUp()
	return until
}

// electRival returns once the rival leads. It holds the lease until resign, however starved it is.
func (tr *trial) electRival() (resign func()) {
	ctx, cancel := context.WithCancel(tr.Context())
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: tr.named(tr.namespace), Client: kubernetes.NewForConfigOrDie(api.Config()).CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "rival"},
		},
		LeaseDuration: time.Hour, RenewDeadline: patience, RetryPeriod: tr.program.Timings.Retry,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	must(tr, err)
	var running sync.WaitGroup
	running.Go(func() { elector.Run(ctx) })
	tr.Cleanup(running.Wait)
	tr.Cleanup(cancel)
	tr.eventually("the rival leads", elector.IsLeader)
	return func() {
		cancel()
		running.Wait()
		tr.giveLeaseTo("")
	}
}

// outage refuses connections. Watches come back after all else, as they may from their back-off.
func (tr *trial) outage() time.Time {
	_, length := pace()
	over, reconnect := time.After(length), tr.proxy.Refuse()
	lost := tr.awaitLoss()
	tr.change()
	<-over
	defer tr.proxy.Reply(plainWatches, proxy.BadGateway())()
	reconnect()
	tr.awaitLeaseRequests(5)
	return lost
}

// rotation replaces the credential in the kubeconfig, and revokes the one that the program has loaded.
func (tr *trial) rotation() time.Time {
	tr.issueCredential("second")
	must(tr, tr.direct.Delete(tr.Context(), &corev1.ServiceAccount{ObjectMeta: tr.named("first")}))
	return tr.awaitLoss()
}

func (tr *trial) outcome() outcome {
	o := outcome{besideRival: tr.besideRival}
	for _, e := range tr.pod.since(time.Time{}, exited) {
		if tr.Log("exit:", e.Value); strings.Contains(e.Value, "leader election lost") {
			o.lostLeases++
		} else {
			o.otherExits++
		}
	}
	for version, at := range tr.written {
		for _, e := range tr.pod.since(at, reconciled) {
			if slices.Contains(objects, e.Name) && e.Value < version {
				o.staleReads++
			}
		}
	}
	return o
}
