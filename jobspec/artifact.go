package jobspec

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

var (
	// remoteSource matches what go-getter fetches by HTTP or Git from elsewhere, rather than from a node's disk.
	remoteSource = regexp.MustCompile(`^((git::|https?::)?https?://|(git::)?(ssh://|git://|[\w.-]+@[\w.-]+:|(github|gitlab)\.com/|bitbucket\.org/))`)
	otherSource  = regexp.MustCompile(`^(s3|gcs|gs|hg|smb|file|ftp)(::|://)|^[\w.-]+\.(amazonaws|googleapis)\.com/`)
)

// CanFetch reports whether a node can download an artifact from source, once that is expanded.
func CanFetch(source string) bool { return remoteSource.MatchString(source) }

// unsupportedArtifacts names only the kind of each source, since the rest may hold a key.
func unsupportedArtifacts(group *model.TaskGroup) (names []string) {
	for _, task := range group.Tasks {
		if task == nil {
			continue
		}
		for _, artifact := range task.Artifacts {
			if artifact == nil {
				continue
			}
			source := artifact.GetterSource
			kind := otherSource.FindString(source)
			if kind != "" || source != "" && !CanFetch(source) && !strings.Contains(source, "${") {
				names = append(names, fmt.Sprintf("group %q > task %q > artifact > source from %s (only HTTP and remote Git are)",
					group.Name, task.Name, cmp.Or(kind, "a path or an unknown scheme")))
			}
		}
	}
	return names
}
