package nodeproto

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

// A stream opens in two calls, both made by [Client.OpenStream].
var (
	// Reconcile gives the leader the node's inventory.
	Reconcile = Route[Inventory, InventoryReply]{"/node/v1/inventory"}
	// Follow is answered by any server, with [Assignments] for as long as the
	// connection lasts. Each is its length in four bytes, and then CBOR.
	Follow = Route[FollowRequest, Assignments]{"/node/v1/assignments"}
)

// Inventory is what a node runs, and what has ended there.
type Inventory struct {
	Allocs []*inventory.Alloc
	// WithHistory says that Allocs also has the results of allocations that the node has removed.
	WithHistory bool
	// Seen is the latest state index that the node has heard of.
	Seen uint64
}

// InventoryReply says that the servers' rows agree with an inventory.
type InventoryReply struct {
	// NeedsHistory asks for the inventory again, with its history. Nothing has been reconciled.
	NeedsHistory bool
	// Index is that of a state which agrees with the inventory.
	Index uint64
	// Strays are the IDs of allocations that the node runs and must stop. It gets no
	// new work until it has opened a stream without them.
	Strays []string
}

// FollowRequest keeps a server that lags from sending an older state than Index.
type FollowRequest struct {
	Index uint64
}

// Assignments is one message of a stream: all of a node's allocations, or what has
// changed since the last message.
type Assignments struct {
	Index uint64
	// Full says that the servers know of no allocation on this node but these.
	Full   bool                `cbor:",omitempty"`
	Allocs []*model.Allocation `cbor:",omitempty"`
	// Collected has the IDs of ended allocations that the servers have deleted.
	Collected []string `cbor:",omitempty"`
	// Rosters says where the members of the gangs among Allocs are, by SpecKey.
	Rosters map[string]*model.Roster `cbor:",omitempty"`

	// Specs has the jobs that this stream has yet to carry, by SpecKey. ForgetSpecs
	// says that the earlier ones will be sent again if they are needed. [StreamWriter]
	// fills both in, and [Stream] gives each allocation that has not ended its job.
	Specs       map[string]Spec `cbor:",omitempty"`
	ForgetSpecs bool            `cbor:",omitempty"`
}

// maxStreamSpecs bounds the specs that both ends of a stream remember. It is more jobs than most nodes run at once.
const maxStreamSpecs = 256

var specSeed = maphash.MakeSeed()

// StreamWriter is a server's end of a stream.
type StreamWriter struct {
	W io.Writer
	// sent has hashes, which keep no job alive and are small enough for 10,000 streams.
	sent []uint64
}

// Send writes one message. Its allocations are stored rows, and are not changed.
func (w *StreamWriter) Send(message Assignments) error {
	if len(w.sent) > maxStreamSpecs {
		w.sent, message.ForgetSpecs = nil, true
	}
	rows := message.Allocs
	bare := make([]model.Allocation, len(rows))
	message.Allocs = make([]*model.Allocation, len(rows))
	for i, row := range rows {
		bare[i] = *row
		bare[i].Metrics, bare[i].TaskStates = nil, nil
		message.Allocs[i] = &bare[i]
		if !row.Ended() && w.firstSending(row) {
			if message.Specs == nil {
				message.Specs = map[string]Spec{}
			}
			message.Specs[row.SpecKey()] = Spec{row.Job}
		}
	}
	body, err := codec.Encoding.Marshal(&message)
	if err != nil {
		return err
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body)))
	_, err = w.W.Write(append(frame, body...))
	return err
}

// firstSending notes that the stream carries an allocation's spec, and reports whether that is new.
func (w *StreamWriter) firstSending(a *model.Allocation) bool {
	type specKey struct {
		job   model.JobKey
		index uint64
	}
	hash := maphash.Comparable(specSeed, specKey{a.JobKey(), a.SpecIndex})
	at, sent := slices.BinarySearch(w.sent, hash)
	if !sent {
		w.sent = slices.Insert(w.sent, at, hash)
	}
	return !sent
}

// Stream is a node's end of a stream. It is for one goroutine.
type Stream struct {
	// Strays is that of the [InventoryReply].
	Strays []string

	body  io.Closer
	in    *bufio.Reader
	specs map[string]*model.Job
}

// OpenStream has the servers reconcile a node's inventory, and returns the stream of
// its allocations. take may be called twice. The stream lasts until ctx ends.
func (c *Client) OpenStream(ctx context.Context, take func(withHistory bool) (*Inventory, error)) (*Stream, error) {
	reply, err := c.reconcile(ctx, take, false)
	if err == nil && reply.NeedsHistory {
		reply, err = c.reconcile(ctx, take, true)
	}
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(FollowRequest{Index: reply.Index})
	if err != nil {
		return nil, err
	}
	body, err := c.open(ctx, http.MethodPost, Follow.Path, bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	return &Stream{Strays: reply.Strays, body: body, in: bufio.NewReader(body), specs: map[string]*model.Job{}}, nil
}

func (c *Client) reconcile(ctx context.Context, take func(bool) (*Inventory, error), withHistory bool) (*InventoryReply, error) {
	has, err := take(withHistory)
	if err != nil {
		return nil, err
	}
	has.WithHistory = withHistory
	return Reconcile.Call(ctx, c, has)
}

// Next waits for the next message. The first is a full set.
func (s *Stream) Next() (*Assignments, error) {
	var length [4]byte
	if _, err := io.ReadFull(s.in, length[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(length[:]))
	if _, err := io.ReadFull(s.in, body); err != nil {
		return nil, err
	}
	message := new(Assignments)
	if err := codec.Decoding.Unmarshal(body, message); err != nil {
		return nil, fmt.Errorf("decoding assignments: %w", err)
	}
	if message.ForgetSpecs {
		clear(s.specs)
	}
	for key, spec := range message.Specs {
		s.specs[key] = spec.Job
	}
	for _, a := range message.Allocs {
		if a.Ended() {
			continue
		}
		key := a.SpecKey()
		a.Job = s.specs[key]
		if a.Job == nil {
			return nil, fmt.Errorf("allocation %s came without its job", a.ID)
		}
		if a.Member != nil {
			a.Member.Roster = message.Rosters[key]
		}
	}
	return message, nil
}

// Close ends the stream.
func (s *Stream) Close() error { return s.body.Close() }
