package template

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/Masterminds/sprig/v3"
	"github.com/davecgh/go-spew/spew"
	sockaddr "github.com/hashicorp/go-sockaddr/template"
	"sigs.k8s.io/yaml"
)

// sprigFuncs is the sprig library, under the prefix that consul-template gives it.
var sprigFuncs = sync.OnceValue(func() template.FuncMap {
	funcs := template.FuncMap{}
	for name, f := range sprig.TxtFuncMap() {
		funcs["sprig_"+name] = f
	}
	return funcs
})

// textFuncs depend on nothing but their arguments, the last of which comes from a pipeline.
var textFuncs = template.FuncMap{
	"add":      arithmetic(func(a, b int64) int64 { return b + a }, func(a, b float64) float64 { return b + a }),
	"subtract": arithmetic(func(a, b int64) int64 { return b - a }, func(a, b float64) float64 { return b - a }),
	"multiply": arithmetic(func(a, b int64) int64 { return b * a }, func(a, b float64) float64 { return b * a }),
	"divide":   arithmetic(func(a, b int64) int64 { return b / a }, func(a, b float64) float64 { return b / a }),
	"modulo":   arithmetic(func(a, b int64) int64 { return b % a }, func(a, b float64) float64 { return math.Mod(b, a) }),
	"minimum":  arithmetic(func(a, b int64) int64 { return min(a, b) }, math.Min),
	"maximum":  arithmetic(func(a, b int64) int64 { return max(a, b) }, math.Max),

	"base64Encode":    func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	"base64URLEncode": func(s string) string { return base64.URLEncoding.EncodeToString([]byte(s)) },
	"base64Decode":    func(s string) (string, error) { return text(base64.StdEncoding.DecodeString(s)) },
	"base64URLDecode": func(s string) (string, error) { return text(base64.URLEncoding.DecodeString(s)) },
	"md5sum":          func(s string) string { return fmt.Sprintf("%x", md5.Sum([]byte(s))) },
	"sha256Hex":       func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) },
	"hmacSHA256Hex": func(message, key string) string {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(message))
		return fmt.Sprintf("%x", mac.Sum(nil))
	},

	"in":              in,
	"contains":        func(value, list any) bool { return in(list, value) },
	"containsAll":     func(values, list any) bool { found, of := count(values, list); return found == of },
	"containsAny":     func(values, list any) bool { found, _ := count(values, list); return found > 0 },
	"containsNone":    func(values, list any) bool { found, _ := count(values, list); return found == 0 },
	"containsNotAll":  func(values, list any) bool { found, of := count(values, list); return found < of },
	"byTag":           byTag,
	"explodeMap":      explodeMap,
	"mergeMap":        sprig.TxtFuncMap()["mustMerge"],
	"indent":          indent,
	"join":            func(separator string, list []string) string { return strings.Join(list, separator) },
	"split":           split,
	"splitToMap":      splitToMap,
	"replaceAll":      func(old, replacement, s string) string { return strings.ReplaceAll(s, old, replacement) },
	"regexMatch":      regexp.MatchString,
	"regexReplaceAll": regexReplaceAll,
	"toLower":         strings.ToLower,
	"toUpper":         strings.ToUpper,
	"toTitle":         sprig.TxtFuncMap()["title"],
	"trim":            func(cutset, s string) string { return strings.Trim(s, cutset) },
	"trimPrefix":      func(prefix, s string) string { return strings.TrimPrefix(s, prefix) },
	"trimSuffix":      func(suffix, s string) string { return strings.TrimSuffix(s, suffix) },
	"trimSpace":       strings.TrimSpace,
	"timestamp":       timestamp,
	"sockaddr":        func(words ...string) (string, error) { return sockaddr.Parse("{{" + strings.Join(words, " ") + "}}") },

	"mergeMapWithOverride": sprig.TxtFuncMap()["mustMergeOverwrite"],

	"parseBool":  func(s string) (bool, error) { return strconv.ParseBool(cmp.Or(s, "false")) },
	"parseFloat": func(s string) (float64, error) { return strconv.ParseFloat(cmp.Or(s, "0"), 64) },
	"parseInt":   parseInt,
	"parseUint":  func(s string) (uint64, error) { return strconv.ParseUint(cmp.Or(s, "0"), 10, 64) },
	"parseJSON":  func(s string) (v any, err error) { err = json.Unmarshal([]byte(cmp.Or(s, "{}")), &v); return v, err },
	"parseYAML":  func(s string) (v any, err error) { err = yaml.Unmarshal([]byte(cmp.Or(s, "{}")), &v); return v, err },

	"toJSON":                toJSON("", true),
	"toJSONPretty":          toJSON("  ", true),
	"toUnescapedJSON":       toJSON("", false),
	"toUnescapedJSONPretty": toJSON("  ", false),
	"toYAML":                func(v any) (string, error) { return trimmed(yaml.Marshal(v)) },
	"spew_sdump":            dumper.Sdump,
	"spew_sprintf":          dumper.Sprintf,
	"toTOML":                func(v any) (string, error) { return trimmed(toml.Marshal(v)) },
}

// dumper prints the same value the same way each time.
var dumper = spew.ConfigState{Indent: " ", SortKeys: true, DisablePointerAddresses: true, DisableCapacities: true}

func text(data []byte, err error) (string, error)    { return string(data), err }
func trimmed(data []byte, err error) (string, error) { return string(bytes.TrimSpace(data)), err }

func parseInt(s string) (int64, error) { return strconv.ParseInt(cmp.Or(s, "0"), 10, 64) }

// arithmetic works in integers unless an operand is not one.
func arithmetic(whole func(a, b int64) int64, fractional func(a, b float64) float64) func(a, b any) (any, error) {
	return func(a, b any) (any, error) {
		x, y := reflect.ValueOf(a), reflect.ValueOf(b)
		for _, v := range []reflect.Value{x, y} {
			if !v.CanInt() && !v.CanUint() && !v.CanFloat() {
				return nil, fmt.Errorf("it takes numbers, not %T and %T; try parseInt", a, b)
			}
		}
		if x.CanFloat() || y.CanFloat() {
			as := reflect.TypeFor[float64]()
			return fractional(x.Convert(as).Float(), y.Convert(as).Float()), nil
		}
		as := reflect.TypeFor[int64]()
		return whole(x.Convert(as).Int(), y.Convert(as).Int()), nil
	}
}

// in reports whether a list has the value, or a text has it as a part.
func in(list, value any) bool {
	switch items := reflect.ValueOf(list); items.Kind() {
	case reflect.String:
		return strings.Contains(items.String(), fmt.Sprint(value))
	case reflect.Slice:
		for _, item := range items.Seq2() {
			if fmt.Sprint(item) == fmt.Sprint(value) {
				return true
			}
		}
	}
	return false
}

// count says how many of the values are in the list.
func count(values, list any) (found, of int) {
	for _, value := range reflect.ValueOf(values).Seq2() {
		of++
		if in(list, value.Interface()) {
			found++
		}
	}
	return found, of
}

// explodeMap nests a map by the slashes in its keys.
func explodeMap(flat map[string]any) map[string]any {
	nested := map[string]any{}
	for key, value := range flat {
		at, path := scratch(nested), strings.Split(key, "/")
		for _, name := range path[:len(path)-1] {
			at = at.mapAt(name)
		}
		at[path[len(path)-1]] = value
	}
	return nested
}

func indent(spaces int, s string) string {
	var out strings.Builder
	for line := range strings.Lines(s) {
		if line != "\n" {
			out.WriteString(strings.Repeat(" ", spaces))
		}
		out.WriteString(line)
	}
	return out.String()
}

func split(separator, s string) []string {
	if s = strings.TrimSpace(s); s == "" {
		return []string{}
	}
	return strings.Split(s, separator)
}

func splitToMap(between, within, s string) map[string]string {
	pairs := map[string]string{}
	for _, pair := range split(between, s) {
		key, value, _ := strings.Cut(pair, within)
		pairs[key] = value
	}
	return pairs
}

func regexReplaceAll(pattern, replacement, s string) (string, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return "", err
	}
	return compiled.ReplaceAllString(s, replacement), nil
}

func timestamp(layout ...string) string {
	switch now, format := time.Now().UTC(), strings.Join(layout, " "); format {
	case "unix":
		return strconv.FormatInt(now.Unix(), 10)
	default:
		return now.Format(cmp.Or(format, time.RFC3339))
	}
}

func toJSON(indent string, escapeHTML bool) func(any) (string, error) {
	return func(v any) (string, error) {
		var out bytes.Buffer
		encoder := json.NewEncoder(&out)
		encoder.SetIndent("", indent)
		encoder.SetEscapeHTML(escapeHTML)
		err := encoder.Encode(v)
		return trimmed(out.Bytes(), err)
	}
}
