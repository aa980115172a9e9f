package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/safeinformer/safeinformer/factory"
)

func (p project) expectOutput(want map[string]string, arguments ...string) {
	p.Helper()
	must(p.T, os.RemoveAll(filepath.Join(p.dir, "informers")))
	if diff := cmp.Diff(want, p.mustGenerate(arguments...)); diff != "" {
		p.Errorf("(-want +got):\n%s", diff)
	}
}

func (p project) expectFailure(want string, arguments ...string) {
	p.Helper()
	if output, err := p.generate(arguments...); err == nil || !strings.Contains(output, want) {
		p.Errorf("want a failure with %q; got %v: %s", want, err, output)
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	p := newProject(t)
	p.writeAPI("apis/shop/v1", "// +groupName=store.example.com\n// +groupGoName=Outlet",
		kind("Shelf", "// +genclient:nonNamespaced", "// +resourceName=racks"), kind("Review", "// +genclient:onlyVerbs=create"))
	p.write("header.txt", "/*\nCopyright Example.\n\nAll rights reserved.\n*/\n")
	arguments := []string{"--go-header-file=header.txt", "./apis/..."}
	want := p.mustGenerate(arguments...)

	for _, name := range []string{"go.mod", "header.txt", "apis/shop/v1/doc.go", "apis/shop/v1/types.go"} {
		text, err := os.ReadFile(filepath.Join(p.dir, name))
		must(t, err)
		if name != "go.mod" {
			text = append([]byte("\ufeff"), text...)
		}
		p.write(name, strings.ReplaceAll(string(text), "\n", "\r\n"))
	}
	p.expectOutput(want, arguments...)
}

func TestAnAPIInAnotherModuleOfTheWorkspace(t *testing.T) {
	p := newProject(t)
	want := p.mustGenerate("./apis/...")

	p.write("apis/go.mod", "module example.com/app/apis\n\ngo 1.26\n")
	p.write("go.work", "go 1.26\n\nuse (\n\t.\n\t./apis\n)\n")
	p.env = []string{"GOWORK=", "GOFLAGS="}
	p.expectOutput(want, "./apis/...")
	p.expectOutput(want, "example.com/app/apis/shop/v1")

	p.env = []string{"GOWORK=", "GOFLAGS=-mod=mod"}
	p.expectFailure("take -mod=mod out of GOFLAGS", "./apis/...")
}

func TestACheckoutBehindASymbolicLink(t *testing.T) {
	p := newProject(t)
	want := p.mustGenerate("./apis/...")

	target := p.dir
	p.dir = filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(target, p.dir))
	p.expectOutput(want, "./apis/...")
	p.expectOutput(want, filepath.Join(p.dir, "apis/shop/v1"))
	p.expectOutput(want, "--output-dir="+filepath.Join(target, "informers"), "example.com/app/apis/...")
	p.expectFailure("does not resolve symbolic links", filepath.Join(target, "apis/shop/v1"))
}

func TestAListerWrittenByHandServesAKindWithoutGet(t *testing.T) {
	p := newProject(t)
	p.writeAPI("apis/shop/v1", "", kind("Cart", "// +genclient:onlyVerbs=list,watch"))
	p.write("listers/shop/v1/cart.go", "package v1\n\nfunc NewCartLister() {}\n")
	if p.mustGenerate("./apis/...")["externalversions/shop/v1/cart.go"] == "" {
		t.Error("Cart got no informer")
	}
}

func TestNoAccessorTakesTheNameOfALifecycleMethod(t *testing.T) {
	p := newProject(t)
	for method := range reflect.TypeFor[factory.Lifecycle]().Methods() {
		if method.IsExported() {
			p.writeAPI("apis/shop/v1", "// +groupGoName="+method.Name, kind("Cart"))
			p.expectFailure("collide with the factory's method "+method.Name+": choose another name with // +groupGoName", "./apis/...")
		}
	}
}

func TestStaleFilesAreFoundBelowAnyHeader(t *testing.T) {
	p := newProject(t)
	p.write("header.txt", "/*\nThe licence of this\npackage is in LICENSE.\n*/\n")
	p.mustGenerate("--go-header-file=header.txt", "./apis/...")
	p.writeAPI("apis/shop/v1", "", kind("Cart"))
	if p.mustGenerate("--go-header-file=header.txt", "./apis/...")["externalversions/shop/v1/order.go"] != "" {
		t.Error("order.go is still there")
	}
}
