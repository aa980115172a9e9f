package informergen

import (
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// explainNested returns a cure if a pattern reaches into a module that the go
// command leaves out, and otherwise "". It only adds to an error, so a failure of
// its own means no cure.
func explainNested(patterns []string) string {
	mains := mainModules()
	for _, pattern := range patterns {
		for _, root := range moduleRoots(pattern, mains) {
			if slices.ContainsFunc(mains, func(m mainModule) bool { return sameDir(m.dir, root) }) || loadsFrom(pattern, root) {
				continue
			}
			return fmt.Sprintf("\n%s has a go.mod of its own, so %s leaves it out: add both modules to a go.work file, "+
				"or require that module in your go.mod, with a replace directive, and name its packages by import path.", root, pattern)
		}
	}
	return ""
}

type mainModule struct{ path, dir string }

// mainModules returns the working directory's module, or those of its workspace.
func mainModules() (mains []mainModule) {
	output, _ := exec.Command("go", "list", "-m", "-f", "{{.Path}} {{.Dir}}").Output()
	for line := range strings.Lines(string(output)) {
		if path, dir, _ := strings.Cut(strings.TrimSpace(line), " "); dir != "" {
			mains = append(mains, mainModule{path, dir})
		}
	}
	return mains
}

// moduleRoots returns the directories of the modules, at or below a main module,
// that a pattern points into.
func moduleRoots(pattern string, mains []mainModule) (roots []string) {
	prefix, _, wildcard := strings.Cut(pattern, "...")
	for _, m := range mains {
		dir, _ := filepath.Abs(prefix)
		if !build.IsLocalImport(prefix) && !filepath.IsAbs(prefix) {
			rest, ok := strings.CutPrefix(prefix, m.path+"/")
			if !ok {
				continue
			}
			dir = filepath.Join(m.dir, rest)
		}
		if !within(m.dir, dir) {
			continue
		}
		for above := dir; above != m.dir && within(m.dir, above); above = filepath.Dir(above) {
			if _, err := os.Stat(filepath.Join(above, "go.mod")); err == nil {
				roots = append(roots, above)
				break
			}
		}
		if wildcard {
			roots = append(roots, moduleRootsBelow(dir)...)
		}
	}
	return roots
}

// moduleRootsBelow skips the directories that a wildcard does.
func moduleRootsBelow(dir string) (roots []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch name := entry.Name(); {
		case entry.IsDir() && path != "." && (name == "testdata" || name == "vendor" || name[0] == '.' || name[0] == '_'):
			return fs.SkipDir
		case name == "go.mod":
			roots = append(roots, filepath.Join(dir, filepath.Dir(path)))
		}
		return nil
	})
	return roots
}

// loadsFrom reports whether a pattern matches a package of the module in root.
func loadsFrom(pattern, root string) bool {
	loaded, _ := packages.Load(&packages.Config{Mode: packages.NeedModule}, pattern)
	return slices.ContainsFunc(loaded, func(p *packages.Package) bool { return p.Module != nil && sameDir(p.Module.Dir, root) })
}

func within(parent, dir string) bool {
	relative, err := filepath.Rel(parent, dir)
	return err == nil && filepath.IsLocal(relative)
}

func sameDir(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
