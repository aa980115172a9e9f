package sharedinformer

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/source"
)

// ConfigOver returns that of an informer on a program's ListerWatcher, of which connect makes a source.
func ConfigOver(lw cache.ListerWatcher, example runtime.Object, options cache.SharedIndexInformerOptions, connect func(cache.ListerWatcher) source.Source) Config {
	return Config{
		SharedIndexInformerOptions: options,
		Example:                    example,
		FixedScope:                 true,
		Tweak:                      source.TweakOf(lw),
		Sources: Connect(func(string, config.ObjectOptions) (source.Source, error) {
			if lw == nil {
				return nil, errors.New("the ListerWatcher is nil")
			}
			return connect(lw), nil
		}),
	}
}
