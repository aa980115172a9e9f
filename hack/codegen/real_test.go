package codegen

import (
	"testing"
)

// client-go's informers are what informer-gen makes of k8s.io/api.
func TestKubernetesAPI(t *testing.T) {
	const stock, kube = "k8s.io/client-go/informers", library + "/factory/kube"
	p := newProject(t)
	p.generate("safe-informer-gen", "informers", "--single-directory", "--plural-exceptions=Endpoints:Endpoints",
		"--versioned-clientset-package=k8s.io/client-go/kubernetes", "--listers-package=k8s.io/client-go/listers", "k8s.io/api/...")

	u := p.typeCheck(stock+"/...", kube)
	u.expectSameAPI(t, stock, app+"/informers")
	u.expectKeptAPI(t, stock, kube)
	p.expectText(map[string]string{
		"informers/core/v1/endpoints.go":           `WithResource("endpoints")`,
		"informers/networking/v1/networkpolicy.go": `WithResource("networkpolicies")`,
	})
}

func TestGatewayAPI(t *testing.T) {
	const module = "sigs.k8s.io/gateway-api"
	const published = module + "/pkg/client/informers/externalversions"
	p := newProject(t)
	arguments := []string{
		"--versioned-clientset-package=" + module + "/pkg/client/clientset/versioned", "--listers-package=" + module + "/pkg/client/listers",
	}
	for _, version := range []string{"apis/v1", "apis/v1alpha2", "apis/v1alpha3", "apis/v1beta1", "apisx/v1alpha1"} {
		arguments = append(arguments, module+"/"+version)
	}
	p.generate("informer-gen", "stock", arguments...)
	p.generate("safe-informer-gen", "safe", arguments...)
	p.generate("safe-informer-gen", "kept", "--informers-package="+published)

	u := p.typeCheck()
	u.expectSameAPI(t, app+"/stock/externalversions", app+"/safe/externalversions")
	u.expectKeptAPI(t, published, app+"/kept")
	p.expectText(map[string]string{
		"safe/externalversions/apis/v1/gateway.go": `WithResource("gateways")`,
		"kept/generic.go":                          `apiGatewayV1beta1.SchemeGroupVersion.WithResource("gateways")`,
	})

	// A guessed plural would be "gatewaies". The fake and the tree were made for client-go v0.36.
	p.write("main.go", `package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/fake"

	"example.com/app/kept"
)

func main() {
	ctx, client := context.Background(), fake.NewSimpleClientset()
	f := kept.NewSharedInformerFactory(client, 0)
	gateways := f.Gateway().V1().Gateways().Informer()
	for _, name := range []string{"east", "west"} {
		_, err := client.GatewayV1().Gateways("edge").Create(ctx, &v1.Gateway{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		f.StartWithContext(ctx)
		fmt.Println(err, f.WaitForFresh(ctx), len(gateways.GetStore().List()), f.Stop(ctx))
	}
}`)
	if got, want := p.run(p.dir, "go", "run", "."), "<nil> <nil> 1 <nil>\n<nil> <nil> 2 <nil>"; got != want {
		t.Errorf("on a fake, got\n%s\nwant\n%s", got, want)
	}
}
