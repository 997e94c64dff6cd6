package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
)

// The buckets. A record's key is its end and then its allocation's ID, so that new
// records are appended and old ones deleted without touching the pages between.
var (
	metaBucket    = []byte("meta")
	recordBucket  = []byte("records")   // key -> record
	jobBucket     = []byte("by-job")    // identity -> key
	userBucket    = []byte("by-user")   // user, key -> start
	carriedBucket = []byte("overnight") // day, key -> nothing, for each midnight that ends a day of a run
	totalBucket   = []byte("totals")    // day, namespace, user, queue, flavor -> dayTotal
	specBucket    = []byte("specs")     // namespace, job -> its last version

	buckets = [][]byte{metaBucket, recordBucket, jobBucket, userBucket, carriedBucket, totalBucket, specBucket}
)

const (
	day = 24 * time.Hour
	// timeSize is the length of a time in a key.
	timeSize = 8
)

func dayOf(t time.Time) time.Time { return t.UTC().Truncate(day) }

func timeKey(t time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(t.UnixNano())) }

func timeAt(key []byte) time.Time { return time.Unix(0, int64(binary.BigEndian.Uint64(key))).UTC() }

// appendText adds names to a key, each after its length, so that none is a prefix of another.
func appendText(key []byte, names ...string) []byte {
	for _, name := range names {
		key = append(binary.AppendUvarint(key, uint64(len(name))), name...)
	}
	return key
}

// cutText takes the first name off a key.
func cutText(key []byte) (name string, rest []byte) {
	length, size := binary.Uvarint(key)
	rest = key[size:]
	return string(rest[:length]), rest[length:]
}

func keyOf(r *model.UsageRecord) []byte { return append(timeKey(r.End), r.AllocID...) }

func jobPrefix(job model.JobKey) []byte { return appendText(nil, job.Namespace, job.ID) }

// identity names an allocation by what never changes. It sorts a job's members in order.
func identity(job model.JobKey, group string, index int, allocID string) []byte {
	key := binary.BigEndian.AppendUint32(appendText(jobPrefix(job), group), uint32(index))
	return append(key, allocID...)
}

func identityOf(a *model.Allocation) []byte {
	return identity(a.JobKey(), a.TaskGroup, a.Index(), a.ID)
}

func identityOfRecord(r *model.UsageRecord) []byte {
	return identity(model.JobKey{Namespace: r.Namespace, ID: r.JobID}, r.Group, r.Index, r.AllocID)
}

// tables is the buckets of one transaction.
type tables struct {
	meta, records, byJob, byUser, carried, totals, specs *bbolt.Bucket
	// changed has what the transaction adds to totals, by their keys.
	changed map[string]*dayTotal
}

// dayTotal is the usage of one day under one namespace, user, queue and flavor.
type dayTotal struct {
	_ struct{} `cbor:",toarray"`
	// Parts counts the records that are in it.
	Parts  int
	Totals model.UsageTotals
}

func tablesOf(tx *bbolt.Tx) tables {
	t := tables{
		meta: tx.Bucket(metaBucket), records: tx.Bucket(recordBucket), byJob: tx.Bucket(jobBucket), byUser: tx.Bucket(userBucket),
		carried: tx.Bucket(carriedBucket), totals: tx.Bucket(totalBucket), specs: tx.Bucket(specBucket), changed: map[string]*dayTotal{},
	}
	t.records.FillPercent, t.byUser.FillPercent = 0.9, 0.9 // they grow at their ends
	return t
}

// put stores a record in place of any that its allocation had.
func (t tables) put(r *model.UsageRecord) error {
	id, key := identityOfRecord(r), keyOf(r)
	if err := t.remove(id); err != nil {
		return err
	}
	err := errors.Join(
		store(t.records, key, r),
		t.byJob.Put(id, key),
		t.byUser.Put(append(appendText(nil, r.User), key...), timeKey(r.Start)),
	)
	for d := dayOf(r.Start); d.Before(dayOf(r.End)); d = d.Add(day) {
		err = errors.Join(err, t.carried.Put(append(timeKey(d), key...), nil))
	}
	t.count(r, +1)
	return err
}

// remove takes back an allocation's record, if it has one.
func (t tables) remove(identity []byte) error {
	key := t.byJob.Get(identity)
	if key == nil {
		return nil
	}
	r, err := t.get(key)
	if err != nil {
		return err
	}
	t.count(r, -1)
	return t.delete(r)
}

// delete leaves the totals as they are.
func (t tables) delete(r *model.UsageRecord) error {
	key := keyOf(r)
	err := errors.Join(t.records.Delete(key), t.byJob.Delete(identityOfRecord(r)), t.byUser.Delete(append(appendText(nil, r.User), key...)))
	for d := dayOf(r.Start); d.Before(dayOf(r.End)); d = d.Add(day) {
		err = errors.Join(err, t.carried.Delete(append(timeKey(d), key...)))
	}
	return err
}

func (t tables) get(key []byte) (*model.UsageRecord, error) {
	return decode[model.UsageRecord](t.records.Get(key))
}

// count adds a record to the totals of its days, or with a sign of -1 takes it off.
func (t tables) count(r *model.UsageRecord, sign int) {
	for d := dayOf(r.Start); !d.After(r.End); d = d.Add(day) {
		key := string(appendText(timeKey(d), r.Namespace, r.User, r.Queue, r.Flavor))
		total := t.changed[key]
		if total == nil {
			total = new(dayTotal)
			t.changed[key] = total
		}
		total.Parts += sign
		add(&total.Totals, totalsOf(r, d, d.Add(day)), sign)
	}
}

// storeTotals ends a transaction. A burst of runs costs each total one write.
func (t tables) storeTotals() error {
	for _, name := range slices.Sorted(maps.Keys(t.changed)) {
		key, total := []byte(name), t.changed[name]
		if data := t.totals.Get(key); data != nil {
			stored, err := decode[dayTotal](data)
			if err != nil {
				return err
			}
			total.Parts += stored.Parts
			add(&total.Totals, stored.Totals, +1)
		}
		var err error
		if total.Parts > 0 {
			err = store(t.totals, key, total)
		} else {
			err = t.totals.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// groupAt reads the key of a total. It leaves the day out.
func groupAt(key []byte) (g model.UsageGroup) {
	rest := key[timeSize:]
	g.Namespace, rest = cutText(rest)
	g.User, rest = cutText(rest)
	g.Queue, rest = cutText(rest)
	g.Flavor, _ = cutText(rest)
	return g
}

// store writes a value and its checksum.
func store(bucket *bbolt.Bucket, key []byte, value any) error {
	data, err := codec.Encoding.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, append(data, boltfile.Sum(data)...))
}

func decode[T any](stored []byte) (*T, error) {
	size := len(stored) - boltfile.SumSize
	if size < 0 || !bytes.Equal(stored[size:], boltfile.Sum(stored[:size])) {
		return nil, fmt.Errorf("the usage history is %w: a value is missing or does not match its checksum", boltfile.ErrDamaged)
	}
	value := new(T)
	return value, codec.Decoding.Unmarshal(stored[:size], value)
}

// entries yields those that have a prefix, from the first whose key goes on with from or more.
// Keys are given without the prefix.
func entries(bucket *bbolt.Bucket, prefix, from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		cursor := bucket.Cursor()
		for key, value := cursor.Seek(slices.Concat(prefix, from)); key != nil && bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
			if !yield(key[len(prefix):], value) {
				return
			}
		}
	}
}
