package shapes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// restartDelay stands for the kubelet's back-off.
const restartDelay = time.Second

// pod runs a program in a child process, and again whenever it exits, as a kubelet would.
type pod struct {
	mu     sync.Mutex
	events []event
}

func startPod(t *testing.T, p program) *pod {
	spec, err := json.Marshal(p)
	must(t, err)
	pod := &pod{}
	var logs bytes.Buffer
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(restartDelay) {
			before := logs.Len()
			if err := pod.runOnce(ctx, spec, &logs); ctx.Err() == nil {
				_, why, _ := strings.Cut(logs.String()[before:], exitPrefix)
				why, _, _ = strings.Cut(why, "\n")
				pod.add(event{At: time.Now(), What: exited, Value: fmt.Sprintf("%s (%v)", why, err)})
			}
		}
	})
	t.Cleanup(func() {
		running.Wait()
		if strings.Contains(logs.String(), "DATA RACE") {
			t.Error("the program had a data race")
		}
		if t.Failed() {
			t.Logf("the program's log:\n%s", &logs)
		}
	})
	return pod
}

// runOnce returns an error, since a program never exits of its own accord.
func (p *pod) runOnce(ctx context.Context, spec []byte, logs *bytes.Buffer) error {
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = []string{asProgram + "=" + string(spec), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	cmd.Stderr = logs
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := json.NewDecoder(output); ; {
		var e event
		if lines.Decode(&e) != nil {
			return cmd.Wait()
		}
		p.add(e)
	}
}

func (p *pod) add(e event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, e)
}

// since returns the events of some kinds after a time, in order.
func (p *pod) since(start time.Time, kinds ...happening) []event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e event) bool { return !e.At.After(start) || !slices.Contains(kinds, e.What) })
}

// last returns the latest event of some kinds, or a zero one.
func (p *pod) last(kinds ...happening) event {
	if events := p.since(time.Time{}, kinds...); len(events) > 0 {
		return events[len(events)-1]
	}
	return event{}
}
