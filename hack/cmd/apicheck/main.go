// Command apicheck lists the changes to a module's exported API that could break a
// program, and fails if there are any:
//
//	apicheck OLD_DIR NEW_DIR
//
// The rules are those of golang.org/x/exp/apidiff. Its own command knows a type from
// another package only by name. So it reports a type that moved behind an alias as
// changed, and does not see a field or a method change there. apicheck avoids both
// by showing apidiff each module as one package.
package main

import (
	"fmt"
	"go/types"
	"os"
	"strings"

	"golang.org/x/exp/apidiff"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: apicheck OLD_DIR NEW_DIR")
		os.Exit(2)
	}
	if err := check(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

// check returns an error with one line for each incompatible change.
func check(oldDir, newDir string) error {
	var apis []*types.Package
	for _, dir := range []string{oldDir, newDir} {
		api, err := loadAPI(dir)
		if err != nil {
			return fmt.Errorf("load the module in %s: %w", dir, err)
		}
		apis = append(apis, api)
	}
	var broken strings.Builder
	for _, change := range apidiff.Changes(apis[0], apis[1]).Changes {
		if !change.Compatible {
			broken.WriteString("\n" + strings.ReplaceAll(change.Message, exportedPrefix, ""))
		}
	}
	if broken.Len() > 0 {
		return fmt.Errorf("these changes could break a program:%s", &broken)
	}
	return nil
}
