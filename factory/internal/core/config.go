package core

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/scheme"
)

// Config is what a factory's options set.
type Config struct {
	Client       any // of the type that the factory was built with
	Namespace    string
	Tweak        func(*metav1.ListOptions)
	Resync       time.Duration
	CustomResync map[reflect.Type]time.Duration
	Transform    cache.TransformFunc
	InformerName *cache.InformerName
	Registry     *scheme.Registry
	Backlog      int

	refusals []error
}

// Refuse records a bad option. Constructors return no error, so it comes out of
// the factory's waits.
func (c *Config) Refuse(option, why string) {
	c.refusals = append(c.refusals, fmt.Errorf("bad option %s: %s", option, why))
}

func (c *Config) err() error { return errors.Join(c.refusals...) }

func (c *Config) resyncFor(kind reflect.Type) time.Duration {
	if period, ok := c.CustomResync[kind]; ok {
		return period
	}
	return c.Resync
}
