package hclfile

import (
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"slices"

	"github.com/hashicorp/go-cty-funcs/filesystem"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// This file has the functions of the job language that no library offers.

func textTest(test func(text, part string) bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "text", Type: cty.String}, {Name: "part", Type: cty.String}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
		},
	})
}

// ofList makes a function of one list, into which a tuple or a set is converted.
func ofList(element cty.Type, reduce func([]cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "list", Type: cty.List(element)}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return reduce(args[0].AsValueSlice()) },
	})
}

func allTrue(list []cty.Value) (cty.Value, error) {
	return cty.BoolVal(!slices.ContainsFunc(list, func(v cty.Value) bool { return !v.RawEquals(cty.True) })), nil
}

func anyTrue(list []cty.Value) (cty.Value, error) {
	return cty.BoolVal(slices.ContainsFunc(list, cty.True.RawEquals)), nil
}

func sum(list []cty.Value) (cty.Value, error) {
	total := cty.Zero
	for _, number := range list {
		if number.IsNull() {
			return cty.NilVal, errors.New("the list holds a null")
		}
		total = total.Add(number)
	}
	return total, nil
}

func one(list []cty.Value) (cty.Value, error) {
	switch len(list) {
	case 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	case 1:
		return list[0], nil
	}
	return cty.NilVal, errors.New("the list has more than one item")
}

// fileHash makes a function that gives the digest of a file, which need not be text.
func fileHash(newHash func() hash.Hash) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "path", Type: cty.String}},
		Type:   function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			path, err := filesystem.PathExpandFunc.Call(args)
			if err != nil {
				return cty.NilVal, err
			}
			file, err := os.Open(path.AsString())
			if err != nil {
				return cty.NilVal, err
			}
			defer file.Close()
			digest := newHash()
			_, err = io.Copy(digest, file)
			return cty.StringVal(hex.EncodeToString(digest.Sum(nil))), err
		},
	})
}
