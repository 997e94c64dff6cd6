package state

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
)

var autopilotConfig = newTable("autopilot-config", func(*model.AutopilotConfig) string { return "" })

// StoredAutopilot returns the autopilot settings that an operator has set, or nil.
func StoredAutopilot(r Reader) *model.AutopilotConfig { return autopilotConfig.Get(r, "") }

func init() { register[SetAutopilot]("autopilot-config") }

// SetAutopilot replaces the autopilot settings.
type SetAutopilot struct {
	Config *model.AutopilotConfig
	// CAS, if set, must equal the stored settings' ModifyIndex, which is zero while there are none.
	CAS *uint64 `cbor:",omitempty"`
}

func (c SetAutopilot) apply(tx *Txn) error {
	config, stored := edit(c.Config), uint64(0)
	config.CreateIndex, config.ModifyIndex = tx.Index(), tx.Index()
	if old := StoredAutopilot(tx); old != nil {
		config.CreateIndex, stored = old.CreateIndex, old.ModifyIndex
	}
	if c.CAS != nil && *c.CAS != stored {
		return fmt.Errorf("%w: the autopilot configuration is at index %d, not %d", ErrConflict, stored, *c.CAS)
	}
	autopilotConfig.put(tx, config)
	return nil
}
