package main

import (
	"bytes"
	"errors"
	"go/format"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// asCommand makes the test binary act as the generator, so that tests see its
// exit status and everything that it prints.
const asCommand = "RUN_SAFE_INFORMER_GEN"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project is a module whose types stand in for ObjectMeta themselves. With no
// imports to load, a run takes milliseconds.
type project struct {
	*testing.T
	dir string
	env []string
}

func newProject(t *testing.T) project {
	p := project{T: t, dir: t.TempDir()}
	p.write("go.mod", "module example.com/app\n\ngo 1.26\n")
	p.writeAPI("apis/shop/v1", "", kind("Cart"), kind("Order"))
	return p
}

func kind(name string, markers ...string) string {
	return strings.Join(append([]string{"// +genclient"}, markers...), "\n") +
		"\ntype " + name + " struct{ ObjectMeta `json:\"metadata\"` }\n\ntype " + name + "List struct{}\n"
}

func (p project) write(name, text string) {
	p.Helper()
	path := filepath.Join(p.dir, name)
	must(p.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.T, os.WriteFile(path, []byte(text), 0o644))
}

func (p project) writeAPI(dir, markers string, kinds ...string) {
	p.Helper()
	clause := "package " + filepath.Base(dir) + "\n"
	p.write(dir+"/doc.go", markers+"\n"+clause)
	p.write(dir+"/types.go", clause+"\ntype ObjectMeta struct{}\n\n"+strings.Join(kinds, "\n"))
	p.write(dir+"/register.go", clause+groupVersion+schemeGroupVersion+addToScheme)
}

// What an API's register.go declares.
const (
	groupVersion       = "type gv struct{}\nfunc (gv) WithResource(string) int { return 0 }\nvar GroupVersion gv\n"
	schemeGroupVersion = "var SchemeGroupVersion = GroupVersion\n"
	addToScheme        = "var AddToScheme func(*int) error\n"
)

// writeStockTree writes as much of informer-gen's output for Cart as the generator reads.
func (p project) writeStockTree(dir string) {
	p.write(dir+"/factory.go", `package theirs
import "example.com/app/`+dir+`/shop"
type SharedInformerFactory interface{ Shop() shop.Interface }
func _() { switch { case v1.SchemeGroupVersion.WithResource("carts"): f.Shop().V1().Carts().Informer() } }`)
	p.write(dir+"/internalinterfaces/interfaces.go", `package internalinterfaces
import "example.com/app/clientset"
type NewInformerFunc func(clientset.Interface)`)
	p.write(dir+"/shop/v1/cart.go", `package v1
import "example.com/app/apis/shop/v1"
func _() { client.ShopV1().Carts(namespace).List(); f.factory.InformerFor(&v1.Cart{}) }`)
	p.write("clientset/clientset.go", `package clientset
import "example.com/app/clientset/shop"
type Interface interface{ ShopV1() shop.ShopV1Interface }`)
}

// generate returns what the command printed. Later flags override earlier ones.
func (p project) generate(arguments ...string) (string, error) {
	self, err := os.Executable()
	must(p.T, err)
	cmd := exec.Command(self, append([]string{
		"--output-dir=informers", "--output-pkg=example.com/app/informers",
		"--versioned-clientset-package=example.com/app/clientset", "--listers-package=example.com/app/listers",
	}, arguments...)...)
	cmd.Dir = p.dir
	cmd.Env = slices.Concat(cmd.Environ(), []string{asCommand + "=1", "GOPROXY=off", "GOWORK=off", "GORACE=atexit_sleep_ms=0"}, p.env)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (p project) mustGenerate(arguments ...string) map[string]string {
	p.Helper()
	if output, err := p.generate(arguments...); err != nil || output != "" {
		p.Fatalf("%v: %s", err, output)
	}
	return p.output()
}

// output returns the files under informers, and its directories with a slash.
func (p project) output() map[string]string {
	files, root := map[string]string{}, os.DirFS(filepath.Join(p.dir, "informers"))
	must(p.T, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			files[name+"/"] = ""
			return err
		}
		text, err := fs.ReadFile(root, name)
		files[name] = string(text)
		return err
	}))
	return files
}

func TestOutputIsDeterministicAndFormatted(t *testing.T) {
	p := newProject(t)
	p.writeAPI("apis/shop/v2", "", kind("Cart"))
	p.writeAPI("apis/cache/v1", "// +groupName=cache.example.com", kind("Shelf", "// +genclient:nonNamespaced", "// +resourceName=racks"))
	p.writeAPI("apis/factory/v1", "// +groupGoName=Works", kind("Line"), kind("Secret", "// +genclient:onlyVerbs=create"))
	p.write("header.txt", "// Copyright Example.\n")
	arguments := []string{"-v", "0", "--logtostderr", "--go-header-file=header.txt", "--plural-exceptions=Shelf:Shelves"}

	first := p.mustGenerate(append(arguments, "./apis/...")...)
	for name, text := range first {
		if strings.HasSuffix(name, "/") {
			continue
		}
		if formatted, err := format.Source([]byte(text)); err != nil || !bytes.Equal(formatted, []byte(text)) {
			t.Errorf("%s is not formatted: %v", name, err)
		}
		if !strings.HasPrefix(text, "// Copyright Example.\n\n// Code generated by safe-informer-gen. DO NOT EDIT.\n") {
			t.Errorf("%s lacks its header", name)
		}
	}
	for name, want := range map[string]string{
		"factory.go":        "Works() groupWorks.Interface",
		"cache/v1/shelf.go": `WithResource("racks")`,
		"shop/v2/cart.go":   "client.ShopV2().Carts(namespace)",
		"generic.go":        "f.Cache().V1().Shelves()",
	} {
		if !strings.Contains(first["externalversions/"+name], want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}
	if _, ok := first["externalversions/factory/v1/secret.go"]; ok {
		t.Error("a kind that cannot be listed got an informer")
	}

	must(t, os.RemoveAll(filepath.Join(p.dir, "informers")))
	again := p.mustGenerate(append(arguments, "./apis/shop/v2", "./apis/factory/v1", "./apis/shop/v1", "./apis/cache/v1")...)
	if diff := cmp.Diff(first, again); diff != "" {
		t.Errorf("with the inputs in another order (-first +again):\n%s", diff)
	}
}

func TestInternalVersions(t *testing.T) {
	p := newProject(t)
	p.writeAPI("apis/shop", "", "// +genclient\ntype Cart struct{ ObjectMeta }\n\ntype CartList struct{}\n")
	p.write("apis/shop/register.go", "package shop\n"+groupVersion+schemeGroupVersion)
	files := p.mustGenerate("--internal-clientset-package=example.com/app/internalclientset", "./apis/...")
	internal, external := files["internalversion/shop/internalversion/cart.go"], files["externalversions/shop/v1/cart.go"]
	if !strings.Contains(internal, "gensupport.NewInformer") || strings.Contains(internal, "AddToScheme") || !strings.Contains(external, "AddToScheme") {
		t.Errorf("only a versioned type has a scheme of its own:\n%s\n%s", internal, external)
	}
}

// informer-gen's loader skips a file with this constraint, which register-gen writes.
func TestRegistrationMayBeGenerated(t *testing.T) {
	p := newProject(t)
	want := p.mustGenerate("./apis/...")
	p.write("apis/shop/v1/register.go", "//go:build !ignore_autogenerated\n\npackage v1\n"+groupVersion+schemeGroupVersion+"func AddToScheme(*int) error { return nil }\n")
	if diff := cmp.Diff(want, p.mustGenerate("./apis/...")); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}

func TestANestedModuleThatIsRequired(t *testing.T) {
	p := newProject(t)
	want := p.mustGenerate("./apis/...")
	p.write("apis/go.mod", "module example.com/app/apis\n\ngo 1.26\n")
	p.write("go.mod", "module example.com/app\n\ngo 1.26\n\nrequire example.com/app/apis v0.0.0\n\nreplace example.com/app/apis => ./apis\n")
	p.expectOutput(want, "example.com/app/apis/...")

	p.writeAPI("apis/shop/v1", "")
	p.expectFailure("mark each with // +genclient", "example.com/app/apis/...")
}

func TestAModuleOfTheWorkspaceIsNotBlamed(t *testing.T) {
	p := newProject(t)
	p.write("api/go.mod", "module example.com/app/api\n\ngo 1.26\n")
	p.write("go.work", "go 1.26\n\nuse (\n.\n./api\n)\n")
	p.writeAPI("api/v1", "")
	p.env = []string{"GOWORK=", "GOFLAGS="}
	if output, err := p.generate("./api/..."); err == nil || !strings.Contains(output, "+genclient") || strings.Contains(output, "go.mod") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestOnlyOurOwnStaleFilesAreRemoved(t *testing.T) {
	p := newProject(t)
	p.writeAPI("apis/old/v1", "", kind("Relic"))
	p.write("informers/factory.go", "// Code generated by informer-gen. DO NOT EDIT.\n\npackage informers\n")
	p.mustGenerate("--single-directory", "--output-dir=informers/nested", "./apis/old/v1")
	p.write("informers/shop/v1/helpers.go", "package v1\n\n// Code generated by safe-informer-gen. DO NOT EDIT.\n")
	p.write("informers/shop/v1/mock.go", "// Code generated by MockGen. DO NOT EDIT.\n\npackage v1\n")
	before := p.mustGenerate("--single-directory", "./apis/...")
	p.write("informers/shop/v1/order.go", strings.ReplaceAll(before["shop/v1/order.go"], "\n", "\r\n"))

	p.writeAPI("apis/shop/v1", "", kind("Cart"))
	after := p.mustGenerate("--single-directory", "./apis/shop/v1")
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { _, kept := after[name]; return kept })
	want := []string{"old/", "old/interface.go", "old/v1/", "old/v1/interface.go", "old/v1/relic.go", "shop/v1/order.go"}
	if diff := cmp.Diff(want, removed); diff != "" {
		t.Errorf("removed (-want +got):\n%s", diff)
	}
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	api := func(dir, markers string, kinds ...string) func(project) {
		return func(p project) { p.writeAPI(dir, markers, kinds...) }
	}
	file := func(name, text string) func(project) { return func(p project) { p.write(name, text) } }
	existing := func(pkg, dir string) []string {
		return []string{"--informers-package=" + pkg, "--output-dir=" + dir, "--versioned-clientset-package=", "--listers-package="}
	}
	register := func(text string) func(project) { return file("apis/shop/v1/register.go", "package v1\n"+text) }
	nested := func(p project) {
		p.write("api/go.mod", "module example.com/app/api\n\ngo 1.26\n")
		p.writeAPI("api/v1", "", kind("Cage"))
	}
	const ownModule = "api has a go.mod of its own"
	const all, bad = "./apis/...", "apis/bad/v1"
	for _, tc := range []struct {
		want      string
		setUp     func(project)
		arguments []string
	}{
		{"example.com/app/nowhere", nil, []string{"example.com/app/nowhere"}},
		{"nowhere", nil, []string{all, "./nowhere"}},
		{"example.com/app/apis/zo/... matches no packages", api("apis/zoo/v1", "", kind("Cage")), []string{"example.com/app/apis/shop/...", "example.com/app/apis/zo/..."}},
		{"example.com/app/apis/zo/... matches no packages", nil, []string{"example.com/app/apis/zo/..."}},
		{ownModule, nested, []string{"./api/..."}},
		{ownModule, nested, []string{"./api/v1"}},
		{ownModule, nested, []string{"./api/v1/..."}},
		{ownModule, nested, []string{all, "./api/..."}},
		{ownModule, nested, []string{"example.com/app/api/..."}},
		{ownModule, func(p project) {
			p.writeAPI("apis/bad", "")
			p.write("apis/bad/api/go.mod", "module example.com/api\n")
		}, []string{"./apis/bad/..."}},
		{"apis/shop/v1: it has no AddToScheme", func(p project) {
			register(groupVersion + schemeGroupVersion)(p)
			p.writeStockTree("theirs")
		}, existing("example.com/app/theirs", "informers/kept")},
		{"add var SchemeGroupVersion = GroupVersion", register(groupVersion + addToScheme), nil},
		{"add var SchemeGroupVersion = schema.GroupVersion{", register(addToScheme + "func f() { var SchemeGroupVersion int; _ = SchemeGroupVersion }"), nil},
		{"SchemeGroupVersion must be a schema.GroupVersion", register(addToScheme + "type other struct{ Group string }\nvar SchemeGroupVersion other"), nil},
		{"it has no AddToScheme", register(groupVersion + schemeGroupVersion + "func (gv) AddToScheme() {}"), nil},
		{"AddToScheme must be a func(*runtime.Scheme) error", register(groupVersion + schemeGroupVersion + "func AddToScheme(*int) {}"), nil},
		{"type bad is marked +genclient, but is not exported", api(bad, "", kind("bad")), nil},
		{"no input packages", nil, []string{}},
		{"no kinds found in ./apis/bad/v1", api(bad, ""), []string{"./" + bad}},
		{"--listers-package must be specified", nil, []string{"--listers-package=", all}},
		{"--output-pkg takes an import path", nil, []string{"--output-pkg=./informers", all}},
		{"unknown flag: --input-dirs", nil, []string{"--input-dirs=x"}},
		{`--plural-exceptions: "Cart"`, nil, []string{"--plural-exceptions=Cart", all}},
		{"--go-header-file: open absent.txt", nil, []string{"--go-header-file=absent.txt", all}},
		{"--go-header-file all comments", file("header.txt", "Copyright\n"), []string{"--go-header-file=header.txt", all}},
		{"--lint-rules", nil, []string{"--lint-rules=strict", all}},
		{`"my-informers" must be able to name`, nil, []string{"--single-directory", "--output-dir=informers/my-informers", all}},
		{"broken.go:2", file("apis/shop/v1/broken.go", "package v1\ntype {"), nil},
		{`type Bad: wrong marker: unknown tag detected: genclient:nonamespaced`, api(bad, "", kind("Bad", "// +genclient:nonamespaced")), nil},
		{`type Bad: wrong marker: +genclient:onlyVerbs has the unknown verb "lsit"`, api(bad, "", kind("Bad", "// +genclient:onlyVerbs=lsit,watch")), nil},
		{"type Bad: wrong marker: +genclient=[true] is invalid", api(bad, "", "// +genclient=true\ntype Bad struct{}"), nil},
		{"+groupGoName", api(bad, "// +groupGoName(x)=Y", kind("Bad")), nil},
		{"no type BadList", api(bad, "", "// +genclient\ntype Bad struct{ ObjectMeta `json:\"metadata\"` }"), nil},
		{"does not embed metav1.ObjectMeta", api(bad, "", "// +genclient\ntype Bad struct{}\n\ntype BadList struct{}"), nil},
		{"--internal-clientset-package", api(bad, "", "// +genclient\ntype Bad struct{ ObjectMeta }\n\ntype BadList struct{}"), nil},
		{"method Stop: choose another name with // +groupGoName", api(bad, "// +groupName=stop.example.com", kind("Bad")), nil},
		{"method Reload", api("apis/reload/v1", "", kind("Bad")), nil},
		{`"3scale", which is not an exported Go name`, api(bad, "// +groupName=3scale.example.com", kind("Bad")), nil},
		{`directory "3scale" cannot be the name`, api("apis/3scale/v1", "// +groupGoName=Scale", kind("Bad")), nil},
		{"type Bad lacks the verb get", api(bad, "", kind("Bad", "// +genclient:onlyVerbs=list,watch")), nil},
		{"both have the accessor Shop", api(bad, "// +groupName=shop.example.org", kind("Bad")), nil},
		{"would both be generated into", api("apis/other/shop/v1", "", kind("Bad")), nil},
		{"item.go is in the way", file("informers/externalversions/shop/v1/item.go", "package v1\n"), nil},
		{"leave out the input packages", nil, []string{"--informers-package=example.com/app/theirs", all}},
		{"--informers-package takes an import path", nil, existing("./theirs", "informers/kept")},
		{"provides package example.com/nowhere", nil, existing("example.com/nowhere", "informers/kept")},
		{"not a factory that informer-gen wrote", nil, existing("example.com/app/apis/shop/v1", "informers/kept")},
		{"no informer for Carts of the shape", nil, existing("example.com/app/informers/externalversions", "informers/kept")},
		{"would overwrite --informers-package", nil, existing("example.com/app/informers/externalversions", "informers/externalversions")},
		{`"my-own" must be able to name`, nil, existing("example.com/app/theirs", "informers/my-own")},
		{"not a directory", func(p project) {
			p.writeAPI("apis/zoo/v1", "", kind("Cage"))
			p.write("informers/externalversions/zoo", "")
		}, nil},
	} {
		t.Run(tc.want, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.mustGenerate(all)
			// A run that went through would now add one file, change two and remove one.
			p.writeAPI("apis/shop/v1", "", kind("Cart"), kind("Item"))
			if tc.setUp != nil {
				tc.setUp(p)
			}
			if tc.arguments == nil {
				tc.arguments = []string{all}
			}
			before := p.output()

			output, err := p.generate(tc.arguments...)
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 ||
				!strings.HasPrefix(output, "safe-informer-gen: ") || !strings.Contains(output, tc.want) {
				t.Errorf("%v: %s", err, output)
			}
			if diff := cmp.Diff(before, p.output()); diff != "" {
				t.Errorf("the output changed (-before +after):\n%s", diff)
			}
		})
	}
}
