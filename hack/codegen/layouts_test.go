package codegen

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

const apiPreamble = `
import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var SchemeGroupVersion schema.GroupVersion

func AddToScheme(*runtime.Scheme) error { return nil }

func Resource(string) schema.GroupResource { return schema.GroupResource{} }
`

// kind declares a kind that compiles, and is not meant to run.
func kind(name string, markers ...string) string {
	return strings.Join(append([]string{"\n// +genclient"}, markers...), "\n// ") + fmt.Sprintf(`
type %[1]s struct {
	metav1.TypeMeta
	metav1.ObjectMeta %[2]s
}

type %[1]sList struct {
	metav1.TypeMeta
	metav1.ListMeta
	Items []%[1]s
}

func (o *%[1]s) DeepCopyObject() runtime.Object     { return o }
func (o *%[1]sList) DeepCopyObject() runtime.Object { return o }
`, name, jsonTag)
}

const jsonTag = "`json:\"metadata\"`"

// writeAPI writes a package and returns its import path.
func (p project) writeAPI(dir, markers string, kinds ...string) string {
	clause := "package " + path.Base(dir) + "\n"
	p.write(dir+"/doc.go", markers+"\n"+clause)
	p.write(dir+"/types.go", clause+apiPreamble+strings.Join(kinds, ""))
	return app + "/" + dir
}

func (p project) generateClientset(name string, arguments ...string) {
	p.Helper()
	p.generate("client-gen", "clientset", append([]string{"--clientset-name=" + name, "--input-base=", "--fake-clientset=false"}, arguments...)...)
}

func (p project) expectText(byFile map[string]string) {
	p.Helper()
	for name, want := range byFile {
		if !strings.Contains(p.read(name), want) {
			p.Errorf("%s lacks %s", name, want)
		}
	}
}

const (
	clientsetFlag = "--versioned-clientset-package=" + app + "/clientset/versioned"
	listersFlag   = "--listers-package=" + app + "/listers"
)

func TestLayoutsThatInformerGenTakes(t *testing.T) {
	const plurals, shop = "--plural-exceptions=Cactus:Cacti", "// +groupName=shop.example.com"
	p := newProject(t)
	versioned := []string{
		p.writeAPI("api/v1", "// +groupName=flat.example.com", kind("Cactus"), kind("Policy")),
		p.writeAPI("apis/shop/v1", shop, kind("Cart"),
			kind("Shelf", "+genclient:nonNamespaced", "+resourceName=racks"),
			kind("Receipt", "+genclient:onlyVerbs=get,list,watch"),
			kind("Ledger", "+genclient:readonly"),
			kind("Review", "+genclient:onlyVerbs=create"),
			kind("Quote", "+genclient:skipVerbs=watch"),
			kind("Coupon", "+genclient:noVerbs")),
		p.writeAPI("apis/shop/v2beta1", shop, kind("Cart")),
		p.writeAPI("apis/cache.example.com/v1", "// +groupGoName=Caching", kind("Factory")),
		p.writeAPI("apis/view/v1", "// +groupName=view.example.com", kind("Window")),
	}
	internal := p.writeAPI("apis/shop", shop, strings.ReplaceAll(kind("Cart"), jsonTag, ""))
	p.write("apis/shop/install/install.go", "package install\n\nimport \"k8s.io/apimachinery/pkg/runtime\"\n\nfunc Install(*runtime.Scheme) {}\n")

	p.generateClientset("versioned", plurals, "--input="+strings.Join(versioned, ","))
	p.generateClientset("internalversion", "--input="+internal+"/")
	p.generate("lister-gen", "listers", append(versioned, internal, plurals)...)
	arguments := slices.Concat(versioned, []string{internal, plurals, clientsetFlag, listersFlag, "--internal-clientset-package=" + app + "/clientset/internalversion"})
	p.generate("informer-gen", "stock", arguments...)
	p.generate("safe-informer-gen", "safe", arguments...)
	trees := []string{"externalversions", "internalversion"}
	for _, tree := range trees {
		p.generate("safe-informer-gen", "kept/"+tree, "--informers-package="+app+"/stock/"+tree)
	}

	u := p.typeCheck()
	for _, tree := range trees {
		u.expectSameAPI(t, app+"/stock/"+tree, app+"/safe/"+tree)
		u.expectKeptAPI(t, app+"/stock/"+tree, app+"/kept/"+tree)
	}
	p.expectText(map[string]string{
		"safe/externalversions/api/v1/cactus.go": `WithResource("cacti")`,
		"safe/externalversions/api/v1/policy.go": `WithResource("policies")`,
		"safe/externalversions/shop/v1/shelf.go": `WithResource("racks")`,
		"kept/externalversions/generic.go":       `clusterScoped(&apiShopV1.Shelf{}, apiShopV1.SchemeGroupVersion.WithResource("racks")`,
	})
}

// informer-gen writes "package my-app" for these, with or without a marker.
func TestDashedGroups(t *testing.T) {
	const group = "// +groupName=my-app.example.com"
	p := newProject(t)
	inputs := []string{
		p.writeAPI("apis/my-app/v1", group+"\n// +groupGoName=MyApp", kind("Widget")),
		p.writeAPI("apis/other-app/v1", "// +groupName=other-app.example.com\n// +groupGoName=Other", kind("Gadget")),
	}
	p.generateClientset("versioned", "--input="+strings.Join(inputs, ","))
	p.generate("lister-gen", "listers", inputs...)
	// client-gen needs the marker, but we derive the same name without it.
	p.writeAPI("apis/my-app/v1", group, kind("Widget"))
	p.generate("safe-informer-gen", "informers", append(inputs, clientsetFlag, listersFlag, "--single-directory")...)

	p.typeCheck()
	p.expectText(map[string]string{
		"informers/my-app/interface.go":    "package myapp",
		"informers/my-app/v1/widget.go":    "client.MyAppV1().Widgets(namespace)",
		"informers/other-app/v1/gadget.go": "client.OtherV1().Gadgets(namespace)",
	})
}
