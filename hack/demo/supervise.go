package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// result is how a child ended.
type result struct {
	report
	way way
	// crash is the Go runtime's message if it ended the child.
	crash string
	// earlierRuns is how many runs of the same controller survived before this one.
	earlierRuns int
}

var crashLine = regexp.MustCompile(`(?m)^(fatal error|panic): .*`)

// supervise runs one controller in a child process, and prints its progress.
func supervise(ctx context.Context, o order) (result, error) {
	r := result{way: o.Way}
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	cmd := exec.CommandContext(ctx, self, "-child")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe() // It stays open: the child ends when it closes.
	if err != nil {
		return r, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return r, err
	}
	if err := cmd.Start(); err != nil {
		return r, err
	}
	_ = json.NewEncoder(stdin).Encode(o) // If the child has died, Wait says how.
	for reports := json.NewDecoder(stdout); ; {
		var next report
		if reports.Decode(&next) != nil {
			break
		}
		printProgress(o.Work, r.report, next)
		r.report = next
	}

	if err := cmd.Wait(); err != nil {
		if r.crash = crashLine.FindString(stderr.String()); r.crash == "" {
			return r, fmt.Errorf("%s: %w: %s", o.Way, err, strings.TrimSpace(stderr.String()))
		}
		fmt.Printf("  died in reload %d: %s\n", r.Survived+1, r.crash)
		if o.Way != stockRebuild {
			fmt.Fprint(os.Stderr, &stderr)
		}
	}
	return r, nil
}

func printProgress(work workload, before, now report) {
	switch {
	case now.Checks > before.Checks && now.Differs:
		fmt.Println("  the cache DIFFERS from the server")
	case now.Checks > before.Checks:
		fmt.Println("  the cache equals the server")
	case len(now.Paced) > len(before.Paced):
		m := now.Paced[len(now.Paced)-1]
		fmt.Printf("  paced reload %d: %v\n", now.Survived, m.Time.Round(time.Millisecond))
	case now.Survived == work.reloads() || (now.Survived-work.Paced)%max(work.Rapid/4, 1) == 0:
		fmt.Printf("  %d rapid reloads\n", now.Survived-work.Paced)
	}
}
