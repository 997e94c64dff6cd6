// Package kueue reads Kueue's v1beta1 and v1beta2 manifests as queue objects.
//
// It translates names, units and spellings, and leaves the rules to package
// jobspec. Nothing is dropped in silence: a field that has no counterpart is an
// error, or a note where the objects are still of use without it.
package kueue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// Room for 10,000 objects as kubectl prints them. Aliases count each time they are used.
const (
	maxSize   = 16 << 20
	maxValues = 2_000_000
)

var apiVersionKey = regexp.MustCompile(`(?m)^\W*apiVersion["']?\s*:|[{,]\s*"apiVersion"\s*:`)

// IsManifest reports whether text is a Kubernetes manifest, as opposed to a queue file.
func IsManifest(text []byte) bool { return apiVersionKey.Match(text) }

// Read returns the objects of a file of YAML documents, or of JSON, and notes on
// what works differently here. The name is for messages. If any document cannot
// be read, it returns none.
func Read(name string, text []byte, units Units) (set *model.QueueSet, notes []string, err error) {
	if text, err = hclfile.Clean(name, text, maxSize); err != nil {
		return nil, nil, err
	}
	r := &reader{file: name, units: units, set: new(model.QueueSet)}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); len(r.errs) < maxErrors; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		value, err := r.value(document.Content[0], 0)
		if err != nil {
			return nil, nil, err
		}
		r.at = hclfile.Pos{File: name, Line: document.Content[0].Line}
		r.document(value)
	}
	if r.errs != nil {
		return nil, nil, errors.Join(r.errs...)
	}
	return r.set, r.notes, nil
}

const maxErrors = 20

type reader struct {
	file   string
	units  Units
	set    *model.QueueSet
	values int
	notes  []string
	errs   []error

	// The object being read.
	at    hclfile.Pos
	title string
}

func (r *reader) fail(format string, args ...any) {
	if len(r.errs) < maxErrors {
		r.errs = append(r.errs, r.at.Errorf("%s: %w", r.title, fmt.Errorf(format, args...)))
	}
}

func (r *reader) note(format string, args ...any) {
	r.notes = append(r.notes, r.title+": "+fmt.Sprintf(format, args...))
}

// decode fills the struct that into points to, and reports whether it could.
func (r *reader) decode(body hclfile.Body, into any) bool {
	err := new(hclfile.Decoder).Decode(body, into)
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", r.title, err))
	}
	return err == nil
}

// value returns a node as the decoder wants it. Scalars stay text, which keeps quantities exact.
func (r *reader) value(node *yaml.Node, depth int) (value any, err error) {
	at := hclfile.Pos{File: r.file, Line: node.Line}
	r.values++
	if r.values > maxValues || depth > hclfile.MaxDepth {
		return nil, at.Errorf("more than %d values, or nested more than %d levels deep", maxValues, hclfile.MaxDepth)
	}
	children := make([]any, len(node.Content))
	for i, child := range node.Content {
		if children[i], err = r.value(child, depth+1); err != nil {
			return nil, err
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return r.value(node.Alias, depth+1)
	case yaml.SequenceNode:
		return children, nil
	case yaml.MappingNode:
		var merged []any
		body, written := hclfile.Body{}, map[string]bool{}
		for i := 0; i < len(children); i += 2 {
			key := node.Content[i]
			if key.Tag == "!!merge" {
				if list, isList := children[i+1].([]any); isList {
					merged = append(merged, list...)
				} else {
					merged = append(merged, children[i+1])
				}
				continue
			}
			at.Line = key.Line
			if written[key.Value] {
				return nil, at.Errorf(`%s is set twice; is a "---" missing between two objects?`, key.Value)
			}
			written[key.Value] = true
			body = append(body, hclfile.Item{Key: key.Value, Value: children[i+1], Pos: at})
		}
		for _, other := range merged {
			items, _ := other.(hclfile.Body)
			for _, item := range items {
				if !written[item.Key] {
					body, written[item.Key] = append(body, item), true
				}
			}
		}
		return body, nil
	}
	if node.Tag == "!!null" {
		return nil, nil
	}
	return node.Value, nil
}

// manifest is what all kinds have in common.
type manifest struct {
	APIVersion string `hcl:"apiVersion"`
	Kind       string `hcl:"kind"`
	Metadata   struct {
		Name        string       `hcl:"name,optional"`
		Namespace   string       `hcl:"namespace,optional"`
		Bookkeeping hclfile.Body `hcl:",remain"`
	} `hcl:"metadata,block"`
	Spec   hclfile.Body `hcl:"spec,block"`
	Status hclfile.Body `hcl:"status,block"`
	Rest   hclfile.Body `hcl:",remain"`
}

var kinds = map[string]func(*reader, *manifest){
	"ClusterQueue":          (*reader).clusterQueue,
	"LocalQueue":            (*reader).localQueue,
	"Cohort":                (*reader).cohort,
	"ResourceFlavor":        (*reader).flavor,
	"Topology":              (*reader).topology,
	"AdmissionCheck":        (*reader).admissionCheck,
	"WorkloadPriorityClass": (*reader).priorityClass,
}

// otherKinds says what takes the place of the kinds that often share a file with queues.
var otherKinds = map[string]string{
	"Namespace":                 `create namespaces with "nomad namespace apply"`,
	"Configuration":             "write a settings block in a queue file",
	"Workload":                  "a workload is made from a job that names a queue",
	"Job":                       "write a job file that names a queue",
	"MultiKueueConfig":          "name the worker regions in the dispatch block of a queue",
	"MultiKueueCluster":         "name the worker regions in the dispatch block of a queue",
	"ProvisioningRequestConfig": "give its settings to the controller of the admission check",
	"DeviceClass":               "DRA is not supported; jobs ask for devices by name",
	"ResourceClaimTemplate":     "DRA is not supported; jobs ask for devices by name",
}

func (r *reader) document(value any) {
	r.title = "document"
	body, isObject := value.(hclfile.Body)
	var m manifest
	if value != nil && !isObject {
		r.fail("want an object with apiVersion and kind")
	}
	if !isObject || !r.decode(body, &m) {
		return
	}
	r.title = fmt.Sprintf("%s %q", m.Kind, m.Metadata.Name)
	read := kinds[m.Kind]
	switch {
	case strings.HasSuffix(m.Kind, "List") && len(m.Rest) == 1 && m.Rest[0].Key == "items":
		items, _ := m.Rest[0].Value.([]any)
		for _, item := range items {
			r.document(item)
		}
	case read == nil:
		r.fail("this kind does not carry over: %s", cmp.Or(otherKinds[m.Kind], "it is none of Kueue's queue objects"))
	case !slices.Contains([]string{"kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1beta2"}, m.APIVersion):
		r.fail("apiVersion must be kueue.x-k8s.io/v1beta1 or v1beta2, not %q", m.APIVersion)
	case m.Metadata.Name == "":
		r.fail("metadata.name is missing")
	case m.Kind == "WorkloadPriorityClass" || r.decode(m.Rest, new(struct{})):
		read(r, &m)
	}
}
