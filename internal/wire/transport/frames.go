package transport

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
)

// maxFrame bounds the frames of replies. A yamux session keeps a buffer as large as the
// largest frame it has sent, which for ten thousand nodes would come to a gigabyte.
const maxFrame = 16 << 10

// smallFrames is a stream that sends at most maxFrame bytes in a frame.
type smallFrames struct{ net.Conn }

func (s smallFrames) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, maxFrame) {
		n, err := s.Conn.Write(part)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// wholeFrames is the connection under a yamux session, which writes a frame's header and
// then its body. Sending both at once halves the packets and wake-ups of a heartbeat.
type wholeFrames struct {
	net.Conn
	held []byte
}

var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *wholeFrames) Write(p []byte) (int, error) {
	if len(c.held) == 0 {
		if !bodyFollows(p) {
			return c.Conn.Write(p)
		}
		c.held = append(c.held, p...)
		return len(p), nil
	}
	frame := frameBuffers.Get().(*[]byte)
	defer frameBuffers.Put(frame)
	*frame, c.held = append(append((*frame)[:0], c.held...), p...), c.held[:0]
	n, err := c.Conn.Write(*frame)
	return max(0, n-(len(*frame)-len(p))), err
}

// bodyFollows reports whether p is the header of a data frame that is not empty. By yamux's
// specification, that is a version, the type 0, two bytes of flags, the stream and the length.
func bodyFollows(p []byte) bool {
	return len(p) == 12 && p[1] == 0 && binary.BigEndian.Uint32(p[8:]) > 0
}
