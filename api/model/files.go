package model

import "time"

// AllocFileInfo describes a file in an allocation's folder.
type AllocFileInfo struct {
	Name        string
	IsDir       bool
	Size        int64
	FileMode    string
	ModTime     time.Time
	ContentType string
}

// What can happen to a file that is being followed.
const (
	FileDeleted   = "file deleted"
	FileTruncated = "file truncated"
)

// StreamFrame is a piece of a file. Offset is where the piece ends. An empty frame is a heartbeat.
type StreamFrame struct {
	Offset    int64  `json:",omitempty"`
	Data      []byte `json:",omitempty"`
	File      string `json:",omitempty"`
	FileEvent string `json:",omitempty"`
}
