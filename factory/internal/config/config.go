// Package config holds what a factory's options set.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Settings can be given for all kinds or for one. A nil field was never set. An
// option always stores a new pointer, which is how a reload knows that a value
// that cannot be compared was passed again.
type Settings struct {
	// Client is of the type that the factory was built with.
	Client *any
	// Namespaces is sorted. "" means all that are not named. It is empty only if they are optional.
	Namespaces *[]string
	// OptionalNamespaces is set whenever Namespaces is, by an option.
	OptionalNamespaces *bool
	Tweak              *func(*metav1.ListOptions)
	Resync             *time.Duration
	Backlog            *int
	Backoff            *Backoff
	Optional           *bool
	SetAside           *bool
	LeftScopeAsDelete  *bool
	Shard              *sharding.Selector
	Filter             *func(metav1.Object) bool
	ObjectOptions
}

// Backoff is the first and the longest delay after an error.
type Backoff struct{ First, Max time.Duration }

// Value returns what a setting holds, or the zero value if it was never set.
func Value[T any](setting *T) (value T) {
	if setting != nil {
		value = *setting
	}
	return value
}

func (s Settings) over(all Settings) Settings {
	return Settings{
		Client:             cmp.Or(s.Client, all.Client),
		Namespaces:         cmp.Or(s.Namespaces, all.Namespaces),
		OptionalNamespaces: cmp.Or(s.OptionalNamespaces, all.OptionalNamespaces),
		Tweak:              cmp.Or(s.Tweak, all.Tweak),
		Resync:             cmp.Or(s.Resync, all.Resync),
		Backlog:            cmp.Or(s.Backlog, all.Backlog),
		Backoff:            cmp.Or(s.Backoff, all.Backoff),
		Optional:           cmp.Or(s.Optional, all.Optional),
		SetAside:           cmp.Or(s.SetAside, all.SetAside),
		LeftScopeAsDelete:  cmp.Or(s.LeftScopeAsDelete, all.LeftScopeAsDelete),
		Shard:              cmp.Or(s.Shard, all.Shard),
		Filter:             cmp.Or(s.Filter, all.Filter),
		ObjectOptions:      s.ObjectOptions.over(all.ObjectOptions),
	}
}

// Config is a factory's configuration. Once applied it does not change.
type Config struct {
	Settings
	InformerName   *cache.InformerName
	Lists          *listwatch.ListLimit
	OwnRequests    *listwatch.ListLimit
	ReadinessGrace *time.Duration
	// Cache is nil unless the factory is that of controller-runtime's cache.
	Cache CacheOptions

	// ByResource says that kinds are named by resource rather than by Go type.
	ByResource bool
	clientType reflect.Type

	kinds map[Kind]Settings

	// For the length of one Apply.
	followed   bool            // FollowNamespaces is running
	kind       *Kind           // that Settings is for; nil for all
	forAll     Settings        // while kind is set
	namespaces map[Kind]string // the option that set them; the zero Kind is for all
	refusals   []error
	routing    routing
}

// New returns the configuration of a factory that has been given no option.
func New[C any](client C, resync time.Duration, byResource bool) Config {
	return Config{
		Settings:    Settings{Client: new(any(client)), Namespaces: &[]string{metav1.NamespaceAll}, Resync: &resync},
		OwnRequests: listwatch.NewListLimit(listwatch.OwnRequestLimit),
		ByResource:  byResource,
		clientType:  reflect.TypeFor[C](),
	}
}

// Apply returns c with the options applied, and what was wrong with them.
func Apply[O ~func(*Config)](c Config, options []O) (*Config, error) {
	c.kinds, c.namespaces = maps.Clone(c.kinds), map[Kind]string{}
	if c.kinds == nil {
		c.kinds = map[Kind]Settings{}
	}
	applyEach(&c, options)
	err := errors.Join(c.refusals...)
	c.followed, c.namespaces, c.refusals, c.routing = false, nil, nil, routing{}
	return &c, err
}

func applyEach[O ~func(*Config)](c *Config, options []O) {
	for n, option := range options {
		if c.kind == nil {
			c.routing.option = n
		}
		if option == nil {
			c.Refuse("nil", errors.New("an option is nil"))
			continue
		}
		option(c)
	}
}

// ApplyTo applies options to one kind.
func ApplyTo[O ~func(*Config)](c *Config, kind Kind, options []O) {
	if !c.takes(kind) {
		return
	}
	c.forAll, c.Settings, c.kind = c.Settings, c.kinds[kind], &kind
	applyEach(c, options)
	c.kinds[kind], c.Settings, c.forAll, c.kind = c.Settings, c.forAll, Settings{}, nil
}

// For returns the settings of one kind.
func (c *Config) For(kind Kind) Settings { return c.kinds[kind].over(c.Settings) }

// OnlyFor returns what has been set for one kind alone. c may be nil.
func (c *Config) OnlyFor(kind Kind) Settings {
	if c == nil {
		return Settings{}
	}
	return c.kinds[kind]
}

// Kinds returns what [Config.OnlyFor] does, for each kind that has been named.
func (c *Config) Kinds() iter.Seq2[Kind, Settings] { return maps.All(c.kinds) }

// Refuse records a bad option.
func (c *Config) Refuse(option string, why error) {
	c.refusals = append(c.refusals, c.refusal(option, why))
}

func (c *Config) refusal(option string, why error) error {
	if c.kind != nil {
		option = fmt.Sprintf("%s for %v", option, *c.kind)
	}
	return fmt.Errorf("bad option %s: %w", option, why)
}

// ForAll reports whether the option is being applied to the whole factory, and
// refuses it if not.
func (c *Config) ForAll(option string) bool {
	if c.kind != nil {
		c.Refuse(option, errors.New("it applies to the whole factory, so it cannot be inside For"))
	}
	return c.kind == nil
}

// SetClient backs WithClient.
func (c *Config) SetClient(client any) {
	switch v := reflect.ValueOf(client); {
	case client == nil, v.Kind() == reflect.Pointer && v.IsNil():
		c.Refuse("WithClient", errors.New("the client is nil"))
	case !v.Type().AssignableTo(c.clientType):
		c.Misfit("WithClient", fmt.Errorf("a %T is not this factory's kind of client, which is %v", client, c.clientType))
	default:
		c.Client = &client
	}
}

// SetTransform backs WithTransform.
func (c *Config) SetTransform(transform cache.TransformFunc) { c.Transform = &transform }

// SetTweak backs WithTweakListOptions.
func (c *Config) SetTweak(tweak func(*metav1.ListOptions)) {
	if _, err := Select(tweak); err != nil {
		c.Refuse("WithTweakListOptions", err)
	}
	c.Tweak = &tweak
}

// SetShard backs WithShardSelector.
func (c *Config) SetShard(selector sharding.Selector) {
	if err := checkShard(selector); err != nil {
		c.Refuse("WithShardSelector", err)
	}
	c.Shard = &selector
}
