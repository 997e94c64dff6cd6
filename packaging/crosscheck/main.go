// Crosscheck type-checks the nomad binary, with all that it imports, as it would be built without
// cgo for each OS/ARCH among its arguments. That finds a call that a platform lacks, or a missing
// build tag, at a fraction of the cost of compiling.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	for _, platform := range os.Args[1:] {
		system, arch, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			// With syntax and dependencies both asked for, everything is read from source and nothing compiled.
			Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes,
			Env:  append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch),
		}, ".")
		if err != nil {
			log.Fatalf("%s: %v", platform, err)
		}
		if packages.PrintErrors(loaded) > 0 {
			log.Fatalf("%s does not build", platform)
		}
		fmt.Println("ok", platform)
	}
}
