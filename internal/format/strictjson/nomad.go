package strictjson

import "slices"

// zero is 0 as encoding/json gives it.
const zero = float64(0)

// nomadDefaults lists fields that Nomad's clients send although nobody has set them, and that
// some or all of our structs lack. With one of these values such a field asks for nothing.
var nomadDefaults = map[string][]any{
	// Jobs.
	"AllowTokenExpiration": {false},
	"Cluster":              {"default"},
	"PreserveResources":    {false},
	"Sticky":               {false},
	"TTL":                  {zero},
	// The options of a query, which are part of a search's body.
	"AllowStale": {false, true},
	"PerPage":    {zero},
	"Reverse":    {false},
	"WaitIndex":  {zero},
	"WaitTime":   {zero},
	// Settings.
	"ConsulConfiguration":           nil,
	"VaultConfiguration":            nil,
	"RequiredExtraClaims":           nil,
	"OptionalExtraClaims":           nil,
	"SchedulerConfiguration":        nil,
	"DisableUpgradeMigration":       {false},
	"EnableCustomUpgrades":          {false},
	"EnableRedundancyZones":         {false},
	"NodeIdentityTTL":               {zero, "0s", "24h0m0s"},
	"NodeLimitForFeasibilityChecks": {zero},
	// There are no Sentinel policies, so there is nothing to override.
	"PolicyOverride": {false, true},
}

// nomadRemarks lists fields that ask for nothing whatever they hold. Nomad's servers derive
// most of them, so they come back with an object that was read there. ConsulToken is a credential
// that Nomad's CLI takes from the environment.
var nomadRemarks = []string{"ConsulToken", "Hash", "PromotedAt", "ResourceExhausted"}

// asksNothing reports whether a field can be dropped without changing what is asked.
func asksNothing(name string, value any) bool {
	if slices.Contains(nomadRemarks, name) {
		return true
	}
	switch value := value.(type) {
	case nil:
		return true
	case []any:
		return len(value) == 0
	case map[string]any:
		for name, inner := range value {
			if !asksNothing(name, inner) {
				return false
			}
		}
		return true
	}
	return value == "" || slices.Contains(nomadDefaults[name], value)
}
