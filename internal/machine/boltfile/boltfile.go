// Package boltfile finds damage in a bbolt file before the file is used.
//
// bbolt trusts its pages: it faults on a file that was cut short, panics on a
// page that was overwritten, and takes an empty file for a new one. Nor does it
// notice a changed value, so values carry a [Sum] of their own.
package boltfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged is wrapped by errors that say what is wrong with a file's contents.
var ErrDamaged = errors.New("damaged")

// Open opens a database that is sound, or creates one if there is no file.
func Open[DB any](path string, open func(*bbolt.Options) (DB, error)) (db DB, err error) {
	switch err := check(path); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return db, fmt.Errorf("%s is in use by another agent", path)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return db, err
	}
	// Every commit is synced. Only the list of free pages is not: it is rebuilt on opening.
	return open(&bbolt.Options{Timeout: lockTimeout, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

const lockTimeout = 2 * time.Second

func check(path string) (err error) {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	damaged := func(cause any) error { return fmt.Errorf("%s is %w: %v", path, ErrDamaged, cause) }
	if info.Size() == 0 {
		return damaged("it is empty")
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		return damaged(err)
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged(fmt.Sprintf("it is cut short, at %d of %d bytes", info.Size(), tx.Size()))
		}
		if !ordered(tx.Cursor().Bucket()) {
			return damaged("its keys are out of order")
		}
		return nil
	})
}

// ordered reads every page of a bucket, and reports whether each key is where a
// search would look. Tx.Check does more, but where its panics cannot be caught.
func ordered(bucket *bbolt.Bucket) bool {
	var last []byte
	walk, search := bucket.Cursor(), bucket.Cursor()
	for key, value := walk.First(); key != nil; key, value = walk.Next() {
		if found, _ := search.Seek(key); !bytes.Equal(found, key) || bytes.Compare(last, key) >= 0 {
			return false
		}
		last = key
		if value == nil && !ordered(bucket.Bucket(key)) {
			return false
		}
	}
	return true
}

// SumSize is the length of a [Sum].
const SumSize = crc32.Size

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum returns the CRC-32C of its parts.
func Sum(parts ...[]byte) []byte {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return binary.BigEndian.AppendUint32(nil, sum)
}
