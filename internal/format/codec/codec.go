// Package codec holds the one set of CBOR settings, for what is stored and for what
// is sent to nodes in bulk. The library's defaults drop sub-second time, and refuse
// to decode long arrays and invalid UTF-8 that they agree to encode.
package codec

import (
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// maxNesting is far above what validation lets into a task's config.
const maxNesting = 1024

// Encoding and Decoding are safe for concurrent use. Their options are valid, so there is no error.
var (
	Encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.UserBufferEncMode()
	Decoding, _ = cbor.DecOptions{
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
		MaxNestedLevels:  maxNesting,
		UTF8:             cbor.UTF8DecodeInvalid,
		DefaultMapType:   reflect.TypeFor[map[string]any](),
	}.DecMode()
)
