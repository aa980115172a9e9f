// Package advice has a write for each cure of a package-level scheme.
package advice

import (
	"cases/advice/clientset/scheme"
	"cases/api"
)

func Late(clientset bool) {
	api.Serve()
	api.Install(scheme.Scheme) // want `; register in init or at the top of main, or call scheme.Isolate .* if only clientsets read the scheme$`
	api.Install(api.Scheme)    // want `; register in init or at the top of main, or use a scheme of your own from runtime.NewScheme$`

	either := api.Scheme
	if clientset {
		either = scheme.Scheme
	}
	api.Install(either) // want `or use a scheme of your own`
}
