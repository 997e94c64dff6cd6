package state

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
)

// FormatVersion starts every log entry and snapshot that this build writes. Each
// format has only added commands, tables and fields, so all earlier ones are read as
// they are. The number keeps an older release from dropping what it does not know.
const FormatVersion = 2

// Command is one change to the state. Its fields are its stored form.
type Command interface {
	// apply returns an error only before its first write.
	apply(tx *Txn) error
}

// Seed identifies a request, and is the source of the IDs made while applying it.
// An entry whose seed was applied lately is answered as it was then.
type Seed [16]byte

// Entry is a command with everything that applying it may depend on.
type Entry struct {
	Time    time.Time
	Seed    Seed
	Command Command
	// Origin is stored after the envelope, if there is one.
	Origin *Origin
	// format1 marks an entry that was read in format 1. Where a command has since come to
	// decide otherwise, it must still decide such an entry as it did when it was written.
	format1 bool
}

// NewEntry stamps a command with the present time and a fresh seed.
func NewEntry(c Command) Entry {
	e := Entry{Time: time.Now().UTC(), Command: c}
	_, _ = rand.Read(e.Seed[:]) // never fails
	return e
}

var (
	commandTypes = map[string]reflect.Type{}
	commandNames = map[reflect.Type]string{}
)

// register gives a command the name that it is stored under for ever.
func register[C Command](name string) {
	commandTypes[name], commandNames[reflect.TypeFor[C]()] = reflect.TypeFor[C](), name
	commandNames[reflect.TypeFor[*C]()] = name
}

var encoding, decoding = codec.Encoding, codec.Decoding

type envelope[Body any] struct {
	_    struct{} `cbor:",toarray"`
	Name string
	Time int64
	Seed Seed
	Body Body
}

// Encode returns an entry's stored form.
func Encode(e Entry) ([]byte, error) {
	name, ok := commandNames[reflect.TypeOf(e.Command)]
	if !ok {
		return nil, fmt.Errorf("command %T is not registered", e.Command)
	}
	buffer := encodeBuffers.Get().(*bytes.Buffer)
	defer encodeBuffers.Put(buffer)
	buffer.Reset()
	buffer.WriteByte(FormatVersion)
	err := encoding.MarshalToBuffer(envelope[Command]{Name: name, Time: e.Time.UnixNano(), Seed: e.Seed, Body: e.Command}, buffer)
	if err == nil {
		// An entry that cannot be read back would halt every server.
		err = decoding.Wellformed(buffer.Bytes()[1:])
	}
	if err == nil && e.Origin != nil {
		err = encoding.MarshalToBuffer(e.Origin, buffer)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: encoding %s: %w", ErrInvalid, name, err)
	}
	return bytes.Clone(buffer.Bytes()), nil
}

var encodeBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Decode reads what [Encode] wrote.
func Decode(data []byte) (Entry, error) { return new(Decoder).Decode(data) }

// Decoder reads a series of entries, for one goroutine. They may share memory, so none may be changed.
type Decoder struct {
	groups *simplelru.LRU[string, *model.TaskGroup] // by their stored bytes
}

// Decode reads what [Encode] wrote.
func (d *Decoder) Decode(data []byte) (Entry, error) {
	if len(data) == 0 {
		return Entry{}, errors.New("the entry is empty")
	}
	if err := checkFormat(data[0]); err != nil {
		return Entry{}, err
	}
	var outer envelope[cbor.RawMessage]
	var origin *Origin
	rest, err := decoding.UnmarshalFirst(data[1:], &outer)
	if err == nil && len(rest) > 0 {
		err = decoding.Unmarshal(rest, &origin)
	}
	if err != nil {
		return Entry{}, fmt.Errorf("the entry is damaged: %w", err)
	}
	kind, ok := commandTypes[outer.Name]
	if !ok {
		return Entry{}, fmt.Errorf("command %q is from a newer release; upgrade this server", outer.Name)
	}
	command, err := d.command(kind, outer.Body)
	if err != nil {
		return Entry{}, fmt.Errorf("the %s entry is damaged: %w", outer.Name, err)
	}
	return Entry{Time: time.Unix(0, outer.Time).UTC(), Seed: outer.Seed, Command: command, Origin: origin, format1: data[0] == 1}, nil
}

func (d *Decoder) command(kind reflect.Type, body []byte) (Command, error) {
	if kind == reflect.TypeFor[RegisterJob]() {
		return d.registration(body)
	}
	command := reflect.New(kind).Interface()
	return command.(Command), decoding.Unmarshal(body, command)
}

func checkFormat(version byte) error {
	if version == 0 || version > FormatVersion {
		return fmt.Errorf("it has format %d, and this release reads formats up to %d; run the release that wrote it, or a newer one",
			version, FormatVersion)
	}
	return nil
}
