package template

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"
)

// Templates run in the agent, so one rendering has a budget.
const (
	// maxMade bounds the results of all its functions together, and what one is given.
	maxMade = 256 << 20
	// maxNesting bounds the depth of blocks, of calls between templates and of values: Go
	// cannot recover from a stack that overflows.
	maxNesting = 256
	// valueBytes is what each value counts for, beside its text.
	valueBytes = 16
)

// renderTimeout leaves out the time spent waiting for inputs.
var renderTimeout = 30 * time.Second

var (
	errTooMuch = fmt.Errorf("its values are larger than %d MiB", maxMade>>20)
	errTooDeep = fmt.Errorf("something is nested more than %d deep, or contains itself", maxNesting)
)

// printers are the built-in functions that make text, named here so that they are metered.
var printers = template.FuncMap{
	"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
	"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
}

// budget is what one rendering of one template has spent.
type budget struct {
	ctx         context.Context
	inputs      *inputs
	began       time.Duration // by the inputs' clock
	made, calls int
}

// step fails once the task has stopped or time is up.
func (b *budget) step() (string, error) {
	if b.inputs.busy()-b.began > renderTimeout {
		return "", fmt.Errorf("rendering took longer than %v", renderTimeout)
	}
	return "", b.ctx.Err()
}

func (b *budget) enter() (string, error) {
	b.calls++
	if b.calls > maxNesting {
		return "", errTooDeep
	}
	return b.step()
}

func (b *budget) leave() string { b.calls--; return "" }

// printable passes on a value unless printing it would never end. A variable's item becomes its text, which eq can compare.
func printable(v reflect.Value) (reflect.Value, error) { return plain(v), weigh(v, new(0), 0) }

// weigh adds a value's size to total. Shared parts count each time, as they do when printed.
func weigh(v reflect.Value, total *int, depth int) (err error) {
	if depth > maxNesting {
		return errTooDeep
	}
	switch *total += valueBytes; v.Kind() {
	case reflect.String:
		*total += v.Len()
	case reflect.Interface, reflect.Pointer:
		if v.CanInterface() { // no template reaches what is behind a private field
			*total -= valueBytes
			err = weigh(v.Elem(), total, depth+1)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			err = weigh(v.Field(i), total, depth+1)
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = weigh(v.Index(i), total, depth+1)
		}
	case reflect.Map:
		for entries := v.MapRange(); err == nil && entries.Next(); {
			if err = weigh(entries.Key(), total, depth+1); err == nil {
				err = weigh(entries.Value(), total, depth+1)
			}
		}
	}
	if err == nil && *total > maxMade {
		err = errTooMuch
	}
	return err
}

// meter wraps a function so that it spends from the budget. text/template turns a panic into the call's error.
func (b *budget) meter(name string, function any) any {
	f := reflect.ValueOf(function)
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	return reflect.MakeFunc(f.Type(), func(args []reflect.Value) []reflect.Value {
		_, err := b.step()
		must(err)
		given := 0
		for _, arg := range args {
			must(weigh(arg, &given, 0))
		}
		if foresee(name, args, given) > maxMade {
			must(errTooMuch)
		}
		results := call(f, args)
		if err, failed := results[len(results)-1].Interface().(error); failed && (textFuncs[name] != nil || strings.HasPrefix(name, "sprig_")) {
			must(withoutData(err, args[max(len(args)-1, 0):]))
		}
		if name != "sprig_set" && name != "sprig_unset" && name != "sprig_get" { // they return what was there
			must(weigh(results[0], &b.made, 0))
		}
		return results
	}).Interface()
}

// withoutData takes what was piped to a function out of its error. That may be a secret, and
// the error becomes a task event.
func withoutData(err error, data []reflect.Value) error {
	message := err.Error()
	for _, v := range data {
		if v.Kind() == reflect.String {
			message = strings.ReplaceAll(message, strconv.Quote(v.String()), "its input")
		}
	}
	return errors.New(message)
}

var (
	// sockaddr's argument is a template too, which nothing meters. This keeps it to a plain pipeline.
	unmeterable = regexp.MustCompile(`}}|\$|\b(printf|js)\b`)
	padding     = regexp.MustCompile(`%[-+# \[\].\d*]*`)
	number      = regexp.MustCompile(`\d+|\*`)
)

// foresee bounds the work of the functions that can do far more than they are given.
func foresee(name string, args []reflect.Value, given int) float64 {
	size := func(i int) float64 {
		v := args[i]
		if v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		switch v.Kind() {
		case reflect.Int:
			return math.Abs(float64(v.Int()))
		case reflect.String, reflect.Slice, reflect.Map:
			return float64(v.Len() + 1)
		}
		return 1
	}
	span := func(from, to, step int64) float64 {
		if max(from, to, step) > 1<<61 || min(from, to, step) < -1<<61 { // sprig's counter would wrap around
			return math.Inf(1)
		}
		return math.Abs(float64(to-from)) / max(math.Abs(float64(step)), 1) * 8 * valueBytes
	}
	switch name = strings.ToLower(strings.TrimPrefix(strings.TrimPrefix(name, "sprig_"), "must")); name {
	case "until":
		return span(0, args[0].Int(), 1)
	case "untilstep":
		return span(args[0].Int(), args[1].Int(), args[2].Int())
	case "seq":
		switch n := append([]int{1}, args[0].Interface().([]int)...); len(n) {
		case 2, 3:
			return span(int64(n[len(n)-2]), int64(n[len(n)-1]), 1)
		case 4:
			return span(int64(n[1]), int64(n[3]), int64(n[2]))
		}
	case "randalpha", "randalphanum", "randascii", "randnumeric", "randbytes":
		return size(0) * 256 // each is a call for entropy
	case "repeat", "join", "without", "containsall", "containsany", "containsnone", "containsnotall":
		return size(0) * size(1)
	case "indent", "nindent":
		return size(0) * float64(strings.Count(args[1].String(), "\n")+1)
	case "uniq":
		return size(0) * size(0)
	case "expandenv":
		return size(0) * 256
	case "replace", "replaceall":
		return float64(strings.Count(args[2].String(), args[0].String())) * size(1)
	case "wrapwith":
		return size(1) * size(2)
	case "regexreplaceall", "regexreplaceallliteral":
		return max(size(0), size(1)) * size(2)
	case "spew_sdump":
		return float64(given) * 32 // it adds each value's type and indentation
	case "sockaddr":
		if given > 1<<12 || unmeterable.MatchString(fmt.Sprint(args[0])) {
			panic("it takes one short pipeline of go-sockaddr's functions")
		}
	case "printf", "spew_sprintf":
		return printfBytes(args[0].String(), given)
	}
	return 0
}

// printfBytes counts widths, which apply to each item of a list, and arguments that are used again by index.
func printfBytes(format string, given int) (total float64) {
	for _, verb := range padding.FindAllString(format, -1) {
		if strings.Contains(verb, "[") {
			total += float64(given)
		}
		for _, text := range number.FindAllString(verb, -1) {
			width, err := strconv.Atoi(text)
			if err != nil {
				width = 1e6 // the most that fmt takes
			}
			total += float64(width) * float64(given/valueBytes)
		}
	}
	return total
}
