package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Cactus is a namespaced kind with an irregular plural: cacti.
type Cactus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   CactusSpec   `json:"spec"`
	Status CactusStatus `json:"status,omitzero"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// CactusList is a list of Cactus objects.
type CactusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Cactus `json:"items"`
}

// CactusSpec is how a cactus should be kept.
type CactusSpec struct {
	// Greenhouse is the name of the greenhouse that it stands in.
	Greenhouse string `json:"greenhouse,omitempty"`
	// Water is its ration, in millilitres a week.
	Water int32 `json:"water,omitempty"`
}

// CactusStatus is how a cactus is being kept.
type CactusStatus struct {
	// ObservedGeneration is the generation of the spec that was last acted on.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Greenhouse is a cluster-scoped kind.
type Greenhouse struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GreenhouseSpec `json:"spec"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// GreenhouseList is a list of Greenhouse objects.
type GreenhouseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Greenhouse `json:"items"`
}

// GreenhouseSpec is the climate that a greenhouse should have.
type GreenhouseSpec struct {
	// Temperature is in degrees Celsius.
	Temperature int32 `json:"temperature,omitempty"`
}
