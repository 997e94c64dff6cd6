package submit

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// This file reads the short forms in which people type a request's parts.

var reference = regexp.MustCompile(`\$\{[^${}]+\}`)

// Literal escapes text for a task's config, in which the node would otherwise expand ${NAME}.
func Literal(text string) string { return reference.ReplaceAllString(text, "$$$0") }

var outputPatterns = map[string]string{
	"%%": "%", "%j": "${NOMAD_JOB_ID}", "%x": "${NOMAD_JOB_NAME}", "%a": "${NOMAD_ALLOC_INDEX}", "%N": "${node.unique.name}",
}

var outputPattern = regexp.MustCompile(`\$?%.?`)

// OutputPath turns a file's name with patterns, such as "out/%j.%a.log", into a value for [Request.Stdout].
func OutputPath(pattern string) (string, error) {
	for _, found := range outputPattern.FindAllString(pattern, -1) {
		if strings.HasPrefix(found, "$") { // it would escape the reference that the pattern becomes
			return "", fmt.Errorf("a $ cannot come right before a pattern, as in %q", found)
		}
		if outputPatterns[found] == "" {
			return "", fmt.Errorf("%q is no pattern; use %%j for the job's ID, %%x its name, %%a the index or rank, %%N the node, or %%%%", found)
		}
	}
	return outputPattern.ReplaceAllStringFunc(Literal(pattern), func(found string) string { return outputPatterns[found] }), nil
}

// ParseGPUs reads "2" or "h100:2".
func ParseGPUs(text string) (GPUs, error) {
	name, number, named := strings.Cut(text, ":")
	if !named {
		name, number = "", text
	}
	count, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || count < 0 {
		return GPUs{}, errors.New("write a number, or a model and a number as in h100:2")
	}
	return GPUs{Count: count, Model: strings.TrimSpace(name)}, nil
}

var (
	memoryPattern = regexp.MustCompile(`(?i)^\s*([0-9]+(?:\.[0-9]+)?)\s*([MGT])(?:i?B?)\s*$`)
	megabytesIn   = map[string]float64{"M": 1, "G": 1 << 10, "T": 1 << 20}
)

// ParseMemory reads "512M", "16G" or "1.5TiB", in powers of 1,024, and returns MB. A bare number is
// refused, since 16 could mean MB or GB.
func ParseMemory(text string) (int, error) {
	parts := memoryPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("write a size with a unit, such as 512M or 16G")
	}
	amount, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity, which is refused below
	megabytes := math.Ceil(amount * megabytesIn[strings.ToUpper(parts[2])])
	if megabytes < 1 || megabytes > math.MaxInt32 {
		return 0, errors.New("the size must be between 1M and 2047T")
	}
	return int(megabytes), nil
}

// ParseArray reads "0-99", or "0-99%8" for at most 8 at once.
func ParseArray(text string) (Array, error) {
	indexes, limit, limited := strings.Cut(text, "%")
	if _, err := indexset.Parse(indexes); err != nil {
		return Array{}, err
	}
	array := Array{Indexes: strings.TrimSpace(indexes)}
	if limited {
		var err error
		if array.Parallelism, err = strconv.Atoi(strings.TrimSpace(limit)); err != nil || array.Parallelism < 1 {
			return Array{}, errors.New("after % comes how many may run at once, as in 0-99%8")
		}
	}
	return array, nil
}

// ParseWarning reads "USR1@2m".
func ParseWarning(text string) (*model.Warning, error) {
	signal, lead, _ := strings.Cut(text, "@")
	before, err := time.ParseDuration(strings.TrimSpace(lead))
	if signal = strings.ToUpper(strings.TrimSpace(signal)); err != nil || signal == "" {
		return nil, errors.New("write a signal and a time, as in USR1@2m")
	}
	return &model.Warning{Signal: "SIG" + strings.TrimPrefix(signal, "SIG"), Before: before}, nil
}

// ParseNotify reads "end,failure", or "mail:end,failure" for the channel of that name.
func ParseNotify(text string) (*model.Notify, error) {
	channel, events, named := strings.Cut(text, ":")
	if !named {
		channel, events = "", text
	}
	notify := &model.Notify{Channel: strings.TrimSpace(channel)}
	for word := range strings.SplitSeq(events, ",") {
		event := model.NotifyEvent(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains(model.NotifyEvents, event) {
			return nil, errors.New("list some of start, end, failure and eviction, as in end,failure or CHANNEL:end")
		}
		notify.On = append(notify.On, event)
	}
	return notify, nil
}

// ParseDependency reads "JOB", or "JOB:failure" and the like. An ID may have colons of its own.
func ParseDependency(text string) *model.Dependency {
	for _, condition := range []model.Condition{model.AfterSuccess, model.AfterFailure, model.AfterEnd} {
		if id, found := strings.CutSuffix(text, ":"+string(condition)); found {
			return &model.Dependency{JobID: id, Condition: condition}
		}
	}
	return &model.Dependency{JobID: text}
}
