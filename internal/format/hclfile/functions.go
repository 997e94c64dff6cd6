package hclfile

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"maps"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/go-cty-funcs/cidr"
	"github.com/hashicorp/go-cty-funcs/crypto"
	"github.com/hashicorp/go-cty-funcs/encoding"
	"github.com/hashicorp/go-cty-funcs/filesystem"
	"github.com/hashicorp/go-cty-funcs/uuid"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

var pureFunctions = map[string]function.Function{
	"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "log": stdlib.LogFunc,
	"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc, "pow": stdlib.PowFunc,
	"signum": stdlib.SignumFunc,

	"chomp": stdlib.ChompFunc, "format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc,
	"indent": stdlib.IndentFunc, "join": stdlib.JoinFunc, "lower": stdlib.LowerFunc,
	"regex_replace": stdlib.RegexReplaceFunc, "replace": stdlib.ReplaceFunc, "split": stdlib.SplitFunc,
	"strlen": stdlib.StrlenFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc,
	"title": stdlib.TitleFunc, "trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc,
	"trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc,
	"startswith": textTest(strings.HasPrefix), "endswith": textTest(strings.HasSuffix), "strcontains": textTest(strings.Contains),
	"regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,

	"chunklist": stdlib.ChunklistFunc, "coalesce": stdlib.CoalesceFunc, "coalescelist": stdlib.CoalesceListFunc,
	"compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc,
	"distinct": stdlib.DistinctFunc, "element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc,
	"index": stdlib.IndexFunc, "keys": stdlib.KeysFunc, "length": stdlib.LengthFunc, "lookup": stdlib.LookupFunc,
	"merge": stdlib.MergeFunc, "range": stdlib.RangeFunc, "reverse": stdlib.ReverseListFunc,
	"setintersection": stdlib.SetIntersectionFunc, "setproduct": stdlib.SetProductFunc, "setunion": stdlib.SetUnionFunc,
	"slice": stdlib.SliceFunc, "sort": stdlib.SortFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,
	"alltrue": ofList(cty.Bool, allTrue), "anytrue": ofList(cty.Bool, anyTrue), "sum": ofList(cty.Number, sum),
	"one": ofList(cty.DynamicPseudoType, one), "setsubtract": stdlib.SetSubtractFunc,

	"base64decode": encoding.Base64DecodeFunc, "base64encode": encoding.Base64EncodeFunc,
	"csvdecode": stdlib.CSVDecodeFunc, "jsondecode": stdlib.JSONDecodeFunc, "jsonencode": stdlib.JSONEncodeFunc,
	"urlencode": encoding.URLEncodeFunc, "yamldecode": yaml.YAMLDecodeFunc, "yamlencode": yaml.YAMLEncodeFunc,

	"formatdate": stdlib.FormatDateFunc, "timeadd": stdlib.TimeAddFunc,
	"basename": filesystem.BasenameFunc, "dirname": filesystem.DirnameFunc,
	"cidrhost": cidr.HostFunc, "cidrnetmask": cidr.NetmaskFunc, "cidrsubnet": cidr.SubnetFunc, "cidrsubnets": cidr.SubnetsFunc,

	"bcrypt": crypto.BcryptFunc, "md5": crypto.Md5Func, "rsadecrypt": crypto.RsaDecryptFunc, "sha1": crypto.Sha1Func,
	"sha256": crypto.Sha256Func, "sha512": crypto.Sha512Func, "uuidv4": uuid.V4Func, "uuidv5": uuid.V5Func,
}

// fileFunctions read the file system, or show its layout. As in Nomad, paths are
// relative to the working directory.
var fileFunctions = map[string]function.Function{
	"abspath": filesystem.AbsPathFunc, "pathexpand": filesystem.PathExpandFunc,
	"file": filesystem.MakeFileFunc(".", false), "filebase64": filesystem.MakeFileFunc(".", true),
	"fileexists": filesystem.MakeFileExistsFunc("."), "fileset": filesystem.MakeFileSetFunc("."),
	"filemd5": fileHash(md5.New), "filesha1": fileHash(sha1.New), "filesha256": fileHash(sha256.New), "filesha512": fileHash(sha512.New),
}

// These take expressions, not values, and the expressions pay for themselves.
var lazyFunctions = map[string]function.Function{"can": tryfunc.CanFunc, "try": tryfunc.TryFunc, "convert": typeexpr.ConvertFunc}

func (e *evaluation) functions(allowFiles bool) map[string]function.Function {
	all := maps.Clone(lazyFunctions)
	for name, f := range pureFunctions {
		all[name] = guarded(f, func(args []cty.Value) error {
			if !e.spend(int(min(e.costOfCall(name, args), maxWork+1))) {
				return errTooMuchWork
			}
			return nil
		})
	}
	for name, f := range fileFunctions {
		all[name] = f
		if !allowFiles {
			all[name] = guarded(f, func([]cty.Value) error {
				return errors.New("files cannot be read here; use the nomad command, or pass the text as a variable")
			})
		}
	}
	return all
}

// guarded returns a function that calls f unless check refuses its arguments.
func guarded(f function.Function, check func([]cty.Value) error) function.Function {
	return function.New(&function.Spec{
		Params:   f.Params(),
		VarParam: f.VarParam(),
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if err := check(args); err != nil {
				return cty.NilVal, err
			}
			return f.Call(args)
		},
	})
}

var formatVerb = regexp.MustCompile(`%[-+# 0]*(\d*)\.?(\d*)(?:\[\d+\])?([a-zA-Z])`)

// costOfCall bounds what a function takes where that can be far more than its
// arguments, since by the time it returns it would be too late.
func (e *evaluation) costOfCall(name string, args []cty.Value) (cost float64) {
	sizes, counts := make([]float64, len(args)), make([]float64, len(args))
	longest, product := 1.0, 1.0
	for i, arg := range args {
		if !arg.IsWhollyKnown() {
			return 0
		}
		sizes[i], counts[i] = float64(e.sizeOf(arg, 0)), 1
		if !arg.IsNull() && arg.CanIterateElements() {
			counts[i] = float64(arg.LengthInt())
		}
		cost, longest, product = cost+sizes[i], max(longest, counts[i]), product*counts[i]
	}
	if cost > maxWork {
		return cost
	}
	text := func(i int) string { s, _ := fromCty(args[i]).(string); return s }
	number := func(i int) float64 { f, _ := args[i].AsBigFloat().Float64(); return max(f, 0) }
	switch name {
	case "format", "formatlist":
		widths, verbs := sizes[0]*longest, formatVerb.FindAllStringSubmatch(text(0), -1)
		numeric := false
		for _, verb := range verbs {
			width, _ := strconv.ParseFloat("0"+verb[1], 64)
			precision, _ := strconv.ParseFloat("0"+verb[2], 64)
			widths += (width + precision) * longest
			numeric = numeric || !strings.Contains("sqvt", verb[3])
		}
		for i, arg := range args[1:] {
			// Any verb may name any argument, and one that is no list is used in every round.
			widths += sizes[i+1] * longest / max(1, counts[i+1]) * float64(1+strings.Count(text(0), "["))
			for _, v := range cty.DeepValues(arg) {
				if numeric && e.sizeAsNumber(v) > maxWork {
					return maxWork + 1
				}
			}
		}
		return widths
	case "indent":
		return cost + number(0)*float64(1+strings.Count(text(1), "\n"))
	case "join":
		return cost + sizes[0]*longest*float64(len(args)-1)
	case "replace":
		return cost + float64(strings.Count(text(0), text(1))*len(text(2)))
	case "regex_replace":
		return cost + sizes[0]*float64(len(text(1))+len(text(2)))
	case "regex", "regexall": // each place in the text may match, with a value for each group
		return cost + sizes[1]*(sizes[0]+valueCost*float64(1+strings.Count(text(0), "(")))
	case "split", "csvdecode":
		return cost + valueCost*float64(strings.Count(text(len(args)-1), map[string]string{"split": text(0), "csvdecode": ","}[name]))
	case "setproduct":
		return cost + product*valueCost*float64(len(args))
	case "distinct":
		return sizes[0] * counts[0]
	case "parseint":
		return sizes[0] * sizes[0]
	case "jsondecode", "yamldecode":
		// Both slow down with depth, and YAML's aliases can double a document each.
		brackets := float64(strings.Count(text(0), "[") + strings.Count(text(0), "{") + strings.Count(text(0), "- "))
		if name == "yamldecode" {
			cost *= aliasGrowth(text(0))
		}
		return cost*8 + brackets*brackets
	case "bcrypt":
		if len(args) > 1 {
			return math.Exp2(number(1)) * 4096
		}
		return 1024 * 4096
	case "rsadecrypt":
		return sizes[1] * sizes[1]
	}
	return cost
}

var yamlAlias = regexp.MustCompile(`[\s\[{,:]([&*])[\w-]+`)

// aliasGrowth bounds the factor by which aliases can enlarge a YAML document:
// each anchor can multiply it by the number of aliases that follow.
func aliasGrowth(document string) float64 {
	growth, aliases := 1.0, 0.0
	for _, match := range yamlAlias.FindAllStringSubmatch(document, -1) {
		if match[1] == "*" {
			aliases++
		} else {
			growth, aliases = growth*(1+aliases), 0
		}
	}
	return growth * (1 + aliases)
}
