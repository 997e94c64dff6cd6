package jobspec

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
)

// JSON spells out every field, so it may be larger than HCL.
const maxJSONSize = 16 << 20

func parseJSON(src Source) (*model.Job, error) {
	text, err := hclfile.Clean(src.name(), src.Text, maxJSONSize)
	if err != nil {
		return nil, err
	}
	// What else is in a wrapper belongs to a request, not to the job.
	var wrapper struct{ Job *model.Job }
	var raw struct{ Job json.RawMessage }
	if err = cmp.Or(json.Unmarshal(text, &raw), json.Unmarshal(text, &wrapper)); err == nil && wrapper.Job == nil {
		raw.Job, err = text, json.Unmarshal(text, &wrapper.Job)
	}
	if err == nil && wrapper.Job == nil {
		err = errors.New("no job here")
	} else if err == nil {
		err = strictjson.Unmarshal(raw.Job, new(model.Job))
	}
	if err != nil {
		return nil, hclfile.JSONError(src.name(), text, err)
	}
	dropNulls(wrapper.Job)
	return wrapper.Job, nil
}
