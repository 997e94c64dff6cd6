package hclfile

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Values are variables' values by name, each written as HCL.
type Values map[string]string

// GivenValues returns the values that inputs give to the variables which a file declares. Those that
// keep their default, or have no value, are left out.
func GivenValues(name string, text []byte, inputs Inputs) (Values, error) {
	e, file, err := begin(name, text, inputs)
	if err != nil {
		return nil, err
	}
	declarations := takeDeclarations(file)
	declared := e.declareVariables(declarations["variable"], declarations["variables"])
	for _, v := range declared {
		v.assigned = false
	}
	e.applyInputs(declared, inputs)
	values := Values{}
	for name, v := range declared {
		if v.assigned {
			values[name] = string(hclwrite.TokensForValue(v.value).Bytes())
		}
	}
	return values, errors.Join(e.errs...)
}

// File returns the values as the text of a variables file.
func (values Values) File() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(name + " = " + values[name] + "\n")
	}
	return text.String()
}
