package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers/admissionregistration"
	"k8s.io/client-go/informers/apps"
	"k8s.io/client-go/informers/autoscaling"
	"k8s.io/client-go/informers/batch"
	"k8s.io/client-go/informers/certificates"
	"k8s.io/client-go/informers/coordination"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/discovery"
	"k8s.io/client-go/informers/events"
	"k8s.io/client-go/informers/extensions"
	"k8s.io/client-go/informers/flowcontrol"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/informers/networking"
	"k8s.io/client-go/informers/node"
	"k8s.io/client-go/informers/policy"
	"k8s.io/client-go/informers/rbac"
	"k8s.io/client-go/informers/resource"
	"k8s.io/client-go/informers/scheduling"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/informers/storagemigration"

	"github.com/safeinformer/safeinformer/factory/gensupport"
)

// scope returns the arguments with which a group's accessors hand out our informers.
func (f *sharedInformerFactory) scope() (internalinterfaces.SharedInformerFactory, string, func(*metav1.ListOptions)) {
	return gensupport.ScopeWithTable(f.baseFactory, kinds())
}

func (f *sharedInformerFactory) Admissionregistration() admissionregistration.Interface {
	return admissionregistration.New(f.scope())
}

func (f *sharedInformerFactory) Apps() apps.Interface {
	return apps.New(f.scope())
}

func (f *sharedInformerFactory) Autoscaling() autoscaling.Interface {
	return autoscaling.New(f.scope())
}

func (f *sharedInformerFactory) Batch() batch.Interface {
	return batch.New(f.scope())
}

func (f *sharedInformerFactory) Certificates() certificates.Interface {
	return certificates.New(f.scope())
}

func (f *sharedInformerFactory) Coordination() coordination.Interface {
	return coordination.New(f.scope())
}

func (f *sharedInformerFactory) Core() core.Interface {
	return core.New(f.scope())
}

func (f *sharedInformerFactory) Discovery() discovery.Interface {
	return discovery.New(f.scope())
}

func (f *sharedInformerFactory) Events() events.Interface {
	return events.New(f.scope())
}

func (f *sharedInformerFactory) Extensions() extensions.Interface {
	return extensions.New(f.scope())
}

func (f *sharedInformerFactory) Flowcontrol() flowcontrol.Interface {
	return flowcontrol.New(f.scope())
}

func (f *sharedInformerFactory) Networking() networking.Interface {
	return networking.New(f.scope())
}

func (f *sharedInformerFactory) Node() node.Interface {
	return node.New(f.scope())
}

func (f *sharedInformerFactory) Policy() policy.Interface {
	return policy.New(f.scope())
}

func (f *sharedInformerFactory) Rbac() rbac.Interface {
	return rbac.New(f.scope())
}

func (f *sharedInformerFactory) Resource() resource.Interface {
	return resource.New(f.scope())
}

func (f *sharedInformerFactory) Scheduling() scheduling.Interface {
	return scheduling.New(f.scope())
}

func (f *sharedInformerFactory) Storage() storage.Interface {
	return storage.New(f.scope())
}

func (f *sharedInformerFactory) Storagemigration() storagemigration.Interface {
	return storagemigration.New(f.scope())
}
