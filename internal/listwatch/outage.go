package listwatch

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/retry"
)

const (
	// settleTime is how long a server may take to go down, or to come up. Meanwhile it serves some
	// resources and not others, and a kube-apiserver that is starting even answers 403 and 404.
	settleTime = 30 * time.Second
	// maxInternalErrors bounds the lines for the different 500s of one outage.
	maxInternalErrors = 4
)

// outages has the latest outage of each server, until it is over or no loop waits for that. It is
// the process's, as the log is: the loops of different factories have nothing else in common.
// Its lock also guards every outage and outageLog, and is never held while logging.
var outages = struct {
	sync.Mutex
	byServer map[string]*outage
}{byServer: map[string]*outage{}}

// outage is a time in which a server fails some loops' requests.
type outage struct {
	server string
	began  time.Time
	// unreachable says that it began with requests that got no answer.
	unreachable bool
	// waiting counts the loops that have yet to recover.
	waiting int
	// back is when the server first answered one of them again. It is zero while loops are still going down.
	back time.Time
	over bool
	// internalErrors are the messages of the 500s that have been logged.
	internalErrors []string
}

// admits reports whether a loop's failure is part of the outage. One resource can be down for days,
// as an aggregated API can, and that must not hide the day when the whole server is.
func (o *outage) admits(reason retry.Reason, lastServed, now time.Time) bool {
	settled := o.began.Add(settleTime)
	return now.Before(settled) || (lastServed.Before(settled) && (o.unreachable || reason != retry.ReasonUnreachable))
}

// isNews reports whether err is a 500 that has not been logged yet. Its message may be all
// that says what is wrong with one resource, as when a conversion webhook is down.
func (o *outage) isNews(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Code != http.StatusInternalServerError || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	message := status.Status().Message
	if len(o.internalErrors) == maxInternalErrors || slices.Contains(o.internalErrors, message) {
		return false
	}
	o.internalErrors = append(o.internalErrors, message)
	return true
}

// end returns the outage if its end is to be logged, and nil if the server was never seen to be back.
func (o *outage) end() *outage {
	if o.over = true; outages.byServer[o.server] == o {
		delete(outages.byServer, o.server)
	}
	if o.back.IsZero() {
		return nil
	}
	return o
}

// logEnd does nothing on a nil receiver. It needs no lock, since an outage that is over does not change.
func (o *outage) logEnd(logger klog.Logger) {
	if o != nil {
		withServer(logger, o.server).Info("The API server is serving informers again", "downFor", o.back.Sub(o.began).Round(time.Millisecond))
	}
}

// outageLog is one loop's part in the log of outages, which has one line when a server goes down
// and one when it is back, however many loops read from it.
type outageLog struct {
	// current is the outage that the loop has yet to recover from, or nil.
	current *outage
	// answered says that the loop's last failure in that outage was an answer, such as a 403.
	answered bool
	// lastServed is when the server last accepted a watch, and recovered when that last ended an outage.
	lastServed, recovered time.Time
}

// failed takes a failed attempt, and reports whether the outage's lines stand for it.
func (l *outageLog) failed(logger klog.Logger, server string, failure *retry.Error) (covered bool) {
	reason, now := retry.ReasonFor(failure), time.Now()
	outages.Lock()
	var ended *outage
	if o := l.current; o != nil && !o.over && !o.back.IsZero() && now.Sub(o.back) > settleTime {
		ended = o.end() // The server is back, so what still fails is another matter.
	}
	if l.current != nil && l.current.over {
		l.current = nil
	}
	var news bool
	switch {
	case reason.IsOutage():
		covered, news = true, l.joinLocked(server, reason, now)
		news = l.current.isNews(failure) || news
	case l.current != nil:
		covered, l.answered = true, true
		l.noteBackLocked(now)
	default: // A server that has restarted has no history, so every watch expires.
		covered = reason == retry.ReasonOutOfSync && now.Sub(l.recovered) < settleTime
	}
	outages.Unlock()

	ended.logEnd(logger)
	if news {
		what := "The API server is failing requests"
		if reason == retry.ReasonUnreachable {
			what = "The API server cannot be reached"
		}
		withServer(logger, server).Error(failure, what+"; informers keep what they have cached, and keep trying")
	}
	return covered && !errors.Is(failure, retry.ErrRestored)
}

// joinLocked makes the loop part of an outage, and reports whether that is a new one.
func (l *outageLog) joinLocked(server string, reason retry.Reason, now time.Time) (began bool) {
	o := l.current
	if o == nil {
		o = outages.byServer[server]
		if began = o == nil || !o.admits(reason, l.lastServed, now); began {
			o = &outage{server: server, began: now}
			outages.byServer[server] = o
		}
		o.waiting++
	}
	if l.current == nil || l.answered {
		o.back = time.Time{}
	}
	o.unreachable = o.unreachable || (reason == retry.ReasonUnreachable && now.Sub(o.began) < settleTime)
	l.current, l.answered = o, false
	return began
}

func (l *outageLog) noteBackLocked(now time.Time) {
	if o := l.current; !o.over && o.back.IsZero() {
		o.back = now
	}
}

// served notes that the loop has a working watch, or an answer that will do in place of one.
func (l *outageLog) served(logger klog.Logger) {
	outages.Lock()
	if l.lastServed = time.Now(); l.current != nil {
		l.recovered = l.lastServed
		l.noteBackLocked(l.lastServed)
	}
	outages.Unlock()
	l.leave(logger)
}

// leave takes the loop out of its outage, which ends with the last to leave.
func (l *outageLog) leave(logger klog.Logger) {
	outages.Lock()
	var ended *outage
	if o := l.current; o != nil && !o.over {
		if o.waiting--; o.waiting == 0 {
			ended = o.end()
		}
	}
	l.current = nil
	outages.Unlock()
	ended.logEnd(logger)
}

// serverOf returns the name of a source's server. For a caller's ListerWatcher only an error can tell.
func serverOf(known string, err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok && known == "" {
		if address, err := url.Parse(request.URL); err == nil {
			return address.Scheme + "://" + address.Host + "/"
		}
	}
	return known
}

func withServer(logger klog.Logger, server string) klog.Logger {
	if server == "" {
		return logger
	}
	return logger.WithValues("server", server)
}
