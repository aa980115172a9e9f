package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/klog/v2"
)

const (
	pollPeriod    = 500 * time.Millisecond
	reloadTimeout = 30 * time.Second
	retryPeriod   = 10 * time.Second
)

var configCurrent = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "gardener_config_current", Help: "Whether the last attempt to apply the configuration file succeeded.",
})

// file is one reading of the configuration file. Two are equal if nothing changed.
type file struct{ path, text, problem string }

func readFile(path string) file {
	text, err := os.ReadFile(path)
	if err != nil {
		return file{path: path, problem: err.Error()}
	}
	return file{path: path, text: string(text)}
}

func (f file) parse() (config, error) {
	if f.problem != "" {
		return config{}, errors.New(f.problem)
	}
	c, err := parseConfig(f.text)
	if err != nil {
		return config{}, fmt.Errorf("%s: %w", f.path, err)
	}
	return c, nil
}

// followFile calls apply when the file changes, and on a hangup, until ctx
// ends. It polls the contents, which works however the file is replaced: in place, by
// a rename, or by the swap of a symlink above it, as in a mounted ConfigMap.
func followFile(ctx context.Context, handled file, hangups <-chan os.Signal, apply func(context.Context, config) error) {
	logger := klog.FromContext(ctx)
	configCurrent.Set(1)
	poll := time.NewTicker(pollPeriod)
	defer poll.Stop()
	var retry <-chan time.Time
	for seen := handled; ; {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			handled = readFile(handled.path)
		case <-retry:
		case <-poll.C:
			// A change counts when it is seen twice, so half a write does not.
			before := seen
			if seen = readFile(handled.path); seen != before || seen == handled {
				continue
			}
			handled = seen
		}

		retry = nil
		c, err := handled.parse()
		if err == nil {
			// The server may come back, or a missing role may be granted.
			if err = apply(ctx, c); err != nil {
				retry = time.After(retryPeriod)
			}
		}
		if err == nil {
			configCurrent.Set(1)
			logger.Info("Reloaded the configuration", "config", c)
		} else if ctx.Err() == nil {
			configCurrent.Set(0)
			logger.Error(err, "Could not reload; the old configuration runs on")
		}
	}
}
