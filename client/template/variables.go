package template

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// variableMeta is what nomadVarList yields.
type variableMeta struct {
	Namespace, Path          string
	CreateIndex, ModifyIndex uint64
	CreateTime, ModifyTime   moment
}

// moment is a time that also gives itself as .Time, as in consul-template.
type moment struct{ time.Time }

func (m variableMeta) String() string { return m.Path }

// metaOf takes nil for the variable of an item that does not exist.
func metaOf(v *nodeproto.Variable) variableMeta {
	if v == nil {
		return variableMeta{}
	}
	return variableMeta{
		Namespace: v.Namespace, Path: v.Path, CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex,
		CreateTime: moment{time.Unix(0, v.CreateTime).UTC()}, ModifyTime: moment{time.Unix(0, v.ModifyTime).UTC()},
	}
}

// item is printed, encoded and passed to functions as its value.
type item struct {
	Key, Value string
	variable   *nodeproto.Variable
}

func (i item) String() string               { return i.Value }
func (i item) MarshalText() ([]byte, error) { return []byte(i.Value), nil }
func (i item) Metadata() variableMeta       { return metaOf(i.variable) }
func (i item) Parent() variableWithItems    { return variableWithItems{i.Metadata(), itemsOf(i.variable)} }

// items is what nomadVar yields.
type items map[string]item

func itemsOf(v *nodeproto.Variable) items {
	all := items{}
	for key, value := range model.Value(v).Items {
		all[key] = item{key, value, v}
	}
	return all
}

func (all items) Keys() []string { return slices.Sorted(maps.Keys(all)) }

func (all items) Values() (values []string) {
	for _, key := range all.Keys() {
		values = append(values, all[key].Value)
	}
	return values
}

func (all items) Tuples() (tuples []struct{ K, V string }) {
	for _, key := range all.Keys() {
		tuples = append(tuples, struct{ K, V string }{key, all[key].Value})
	}
	return tuples
}

func (all items) ItemsMap() map[string]any {
	values := make(map[string]any, len(all))
	for key, i := range all {
		values[key] = i.Value
	}
	return values
}

func (all items) Metadata() variableMeta {
	for _, i := range all {
		return i.Metadata()
	}
	return variableMeta{}
}

func (all items) Parent() variableWithItems { return variableWithItems{all.Metadata(), all} }

// variableWithItems is a whole variable.
type variableWithItems struct {
	variableMeta
	Items items
}

func (v variableWithItems) Metadata() variableMeta { return v.variableMeta }

// variables reads "path[@namespace]".
func (p *pass) variables(kind, path string, route nodeproto.Route[nodeproto.TaskQuery, nodeproto.VariablesReply]) ([]*nodeproto.Variable, error) {
	path, namespace, _ := strings.Cut(path, "@")
	value, err := p.read(kind, cmp.Or(namespace, p.set.Namespace), strings.TrimPrefix(path, "/"),
		func(ctx context.Context, q *nodeproto.TaskQuery) (any, uint64, error) {
			reply, err := route.Call(ctx, p.set.Servers, q)
			return model.Value(reply).Variables, model.Value(reply).Index, err
		})
	variables, _ := value.([]*nodeproto.Variable)
	return variables, err
}

func (p *pass) nomadVar(path string) (items, error) {
	found, err := p.variables(kindVariable, path, nodeproto.ReadVariable)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, missingError(fmt.Sprintf("variable %q", path))
	}
	return itemsOf(found[0]), nil
}

func (p *pass) nomadVarExists(path string) (bool, error) {
	found, err := p.variables(kindVariable, path, nodeproto.ReadVariable)
	return len(found) > 0, err
}

func (p *pass) nomadVarList(prefix ...string) (list []variableMeta, _ error) {
	found, err := p.variables(kindVariables, strings.Join(prefix, ""), nodeproto.ListVariables)
	for _, v := range found {
		list = append(list, metaOf(v))
	}
	slices.SortFunc(list, func(a, b variableMeta) int { return cmp.Compare(a.Path, b.Path) })
	return list, err
}

// nomadVarListSafe keeps the file as it is while the list is empty.
func (p *pass) nomadVarListSafe(prefix ...string) ([]variableMeta, error) {
	list, err := p.nomadVarList(prefix...)
	if err == nil && len(list) == 0 {
		err = missingError(fmt.Sprintf("a variable below %q", strings.Join(prefix, "")))
	}
	return list, err
}
