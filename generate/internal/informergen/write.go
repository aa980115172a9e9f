package informergen

import (
	"bytes"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var (
	writtenByUs      = regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(marker) + `\r?$`)
	writtenByAnyTool = regexp.MustCompile(`(?m)^// Code generated .* DO NOT EDIT\.\r?$`)
)

// write brings the directories at roots in line with files. Whatever is likely to
// fail comes before the first change to an existing file.
func write(roots []string, files map[string][]byte) error {
	var changed, stale []string
	for _, path := range slices.Sorted(maps.Keys(files)) {
		old, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case bytes.Equal(old, files[path]):
			continue
		case len(old) > 0 && !writtenByAnyTool.Match(old):
			return fmt.Errorf("%s is in the way, and is not a generated file: move it, or choose another --output-dir", path)
		}
		changed = append(changed, path)
	}
	for _, root := range roots {
		found, err := findStale(root, files)
		if err != nil {
			return err
		}
		stale = append(stale, found...)
	}

	if err := replaceAll(changed, files); err != nil {
		return err
	}
	for _, path := range stale {
		if err := os.Remove(path); err != nil {
			return err
		}
		removeEmptyParents(path)
	}
	return nil
}

// findStale returns our files under root that are no longer wanted.
func findStale(root string, wanted map[string][]byte) ([]string, error) {
	var stale []string
	// Through DirFS, a root that is a symbolic link is followed.
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, filepath.FromSlash(name))
		switch {
		case name == "." && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir():
			if name != "." && isOurs(filepath.Join(path, "factory.go")) && isOurs(filepath.Join(path, "generic.go")) {
				return fs.SkipDir // It is the output of another command.
			}
		case wanted[path] == nil && filepath.Ext(path) == ".go" && isOurs(path):
			stale = append(stale, path)
		}
		return nil
	})
	return stale, err
}

func isOurs(path string) bool {
	source, err := os.ReadFile(path)
	if err != nil {
		return false
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.PackageClauseOnly)
	return err == nil && writtenByUs.Match(source[:positions.Position(file.Package).Offset])
}

// replaceAll writes every file beside its place, and only then renames them.
func replaceAll(paths []string, files map[string][]byte) (err error) {
	// The go command ignores names that begin with a dot.
	staged := func(path string) string { return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new") }
	defer func() {
		if err != nil {
			for _, path := range paths {
				_ = os.Remove(staged(path)) // Some were never written.
				removeEmptyParents(path)
			}
		}
	}()
	for _, path := range paths {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(staged(path), files[path], 0o644); err != nil {
			return err
		}
	}
	for _, path := range paths {
		if err := os.Rename(staged(path), path); err != nil {
			return err
		}
	}
	return nil
}

// removeEmptyParents removes the version and group directories above path, if
// they are empty.
func removeEmptyParents(path string) {
	for range 2 {
		path = filepath.Dir(path)
		if info, err := os.Lstat(path); err != nil || !info.IsDir() || os.Remove(path) != nil {
			return
		}
	}
}
