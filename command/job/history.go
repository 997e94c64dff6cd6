package job

import (
	"cmp"
	"context"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var history = cli.Command{
	Name:    "job history",
	Args:    "<job>",
	Summary: "Show the versions of a job",
	Example: "nomad job history -p web",
	Setup: func(f *cli.Flags) cli.Run {
		var version, baseVersion *uint64
		f.Index(&version, "version", "Show only this `version`.")
		diffs := f.Bool("p", false, "Show how each differs from the one before.")
		f.Index(&baseVersion, "diff-version", "Show how each differs from this `version`.")
		baseTag := f.String("diff-tag", "", "Show how each differs from the version with this `tag`.")
		full := f.Bool("full", false, "Show each whole, as JSON.")
		f.Format()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			kept, err := c.API.JobVersions(id, *diffs).With("diff_version", baseVersion).With("diff_tag", *baseTag).Get(ctx)
			if err != nil {
				return err
			}
			if version != nil {
				i, err := versionIndex(kept.Versions, *version)
				if err != nil {
					return err
				}
				kept.Versions, kept.Diffs = kept.Versions[i:i+1], kept.Diffs[min(i, len(kept.Diffs)):]
			}
			switch {
			case c.Formatted() && version != nil:
				return c.Format(kept.Versions[0])
			case c.Formatted():
				return c.Format(kept.Versions)
			}
			for i, job := range kept.Versions {
				if i > 0 {
					c.Printf("")
				}
				tag := model.Value(job.VersionTag)
				c.Fields("Version", job.Version, "Tag Name", cli.Optional(tag.Name), "Tag Description", cli.Optional(tag.Description),
					"Stable", job.Stable, "Submit Date", time.Unix(0, job.SubmitTime),
					"Submitted By", cli.Optional(job.SubmittedBy), "Submitter", cli.Optional(job.Submitter))
				if i < len(kept.Diffs) && kept.Diffs[i].Type != model.DiffNone {
					printDiff(c, kept.Diffs[i], false)
				}
				if *full {
					err = cmp.Or(err, c.Format(job))
				}
			}
			return err
		})
	},
}
