package agentlog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// rotatingFile is a log file that is moved aside, as name-<time>.log, when it is too large or too old.
type rotatingFile struct {
	Config
	stem, ext string
	now       func() time.Time

	file  *os.File
	size  int64
	begun time.Time
}

func openFile(cfg Config, now func() time.Time) (*rotatingFile, error) {
	cfg.LogRotateDuration = cmp.Or(cfg.LogRotateDuration, 24*time.Hour)
	if _, name := filepath.Split(cfg.LogFile); name == "" {
		cfg.LogFile += "nomad.log"
	}
	ext := filepath.Ext(cfg.LogFile)
	f := &rotatingFile{Config: cfg, stem: strings.TrimSuffix(cfg.LogFile, ext), ext: ext, now: now}
	if err := errors.Join(os.MkdirAll(filepath.Dir(cfg.LogFile), 0o750), f.open()); err != nil {
		return nil, fmt.Errorf("log_file: %w", err)
	}
	return f, nil
}

func (f *rotatingFile) open() error {
	file, err := os.OpenFile(f.LogFile, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	f.file, f.size, f.begun = file, info.Size(), f.now()
	if f.size > 0 {
		f.begun = cmp.Or(firstTime(file), info.ModTime())
	}
	return nil
}

// timestamp finds the time of a line of text or of JSON, which write their zones differently.
var timestamp = regexp.MustCompile(`(?:^|"@timestamp":")(\d{4}-\d\d-\d\dT[\d:.]+)(Z|[+-]\d\d:?\d\d)`)

// firstTime returns when a log began, since not every system records when a file did.
func firstTime(file *os.File) time.Time {
	line, _, _ := bufio.NewReader(file).ReadLine() // no line, no time
	found := timestamp.FindSubmatch(line)
	if found == nil {
		return time.Time{}
	}
	at, _ := time.Parse("2006-01-02T15:04:05Z0700", string(found[1])+strings.ReplaceAll(string(found[2]), ":", ""))
	return at
}

func (f *rotatingFile) Write(line []byte) (int, error) {
	var err error
	if full := f.LogRotateBytes > 0 && f.size+int64(len(line)) > f.LogRotateBytes; f.size > 0 && (full || f.now().Sub(f.begun) >= f.LogRotateDuration) {
		err = f.rotate()
	}
	n, failure := f.file.Write(line)
	f.size += int64(n)
	return n, errors.Join(err, failure)
}

func (f *rotatingFile) rotate() error {
	return errors.Join(
		f.file.Close(), // Windows renames no open file
		os.Rename(f.LogFile, fmt.Sprintf("%s-%d%s", f.stem, f.now().UnixNano(), f.ext)),
		f.open(),
		f.prune(),
	)
}

func (f *rotatingFile) prune() error {
	if f.LogRotateMaxFiles <= 0 {
		return nil
	}
	dir := filepath.Dir(f.LogFile)
	ours := regexp.MustCompile(`^` + regexp.QuoteMeta(filepath.Base(f.stem)) + `-\d{19}` + regexp.QuoteMeta(f.ext) + `$`)
	entries, err := os.ReadDir(dir) // sorted by name, and so by time
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !ours.MatchString(e.Name()) })
	for _, old := range entries[:max(0, len(entries)-f.LogRotateMaxFiles)] {
		err = errors.Join(err, os.Remove(filepath.Join(dir, old.Name())))
	}
	return err
}

func (f *rotatingFile) Close() error { return f.file.Close() }
