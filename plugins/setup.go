// Package plugins is the SDK for extending a node from a separate binary. Package driver
// adds a way to run tasks, package device a kind of device; this one serves either.
//
// An agent launches every executable in its plugin_dir, and again whenever it crashes.
package plugins

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Setup is what a plugin is told when it is launched.
type Setup struct {
	// Config is the config of the agent's plugin block. A nested block is a list of maps.
	Config map[string]any
	// StateDir is a folder of the plugin's own that outlasts it and the agent.
	StateDir string
}

// Decode fills a struct with json tags from a plugin's or a task's config. A key that the
// struct lacks is an error, and a field that the config lacks keeps its value.
func Decode(config map[string]any, into any) error {
	text, err := json.Marshal(config)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return fmt.Errorf("bad config: %w", err)
	}
	return nil
}
