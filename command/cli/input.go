package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// maxInputBytes is far above any job, policy or payload, and stops a mistaken
// "nomad job run /dev/zero" early.
const maxInputBytes = 64 << 20

// ReadFile returns the bytes of a file, or for "-" of standard input.
func (c *Call) ReadFile(path string) ([]byte, error) {
	source := c.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxInputBytes+1))
	if len(data) > maxInputBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxInputBytes>>20)
	}
	return data, err
}

// ReadText is [Call.ReadFile] for text, from which it drops a byte order mark.
func (c *Call) ReadText(path string) ([]byte, error) {
	data, err := c.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// ReadHCL decodes a file by the hcl tags of the struct that target points to.
func (c *Call) ReadHCL(path string, target any) error {
	text, err := c.ReadFile(path)
	if err != nil {
		return err
	}
	return hclfile.Decode(path, text, target)
}

// ReadJSON decodes a file that is in the JSON of the API. An unknown field is an error.
func (c *Call) ReadJSON(path string, target any) error {
	text, err := c.ReadText(path)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(target); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if decoder.More() {
		return fmt.Errorf("%s holds more than one JSON value", path)
	}
	return nil
}

// CreateFile writes a file that must not exist yet, and says so.
func (c *Call) CreateFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err == nil {
		c.Printf("Wrote %s", path)
	}
	return err
}

// Confirm asks a question, and returns an error unless the answer is yes.
// Commands that use it offer -yes to skip it.
func (c *Call) Confirm(format string, args ...any) error {
	c.fprintf(c.Stderr, format+" [y/N] ", args)
	if c.answers == nil {
		c.answers = bufio.NewReader(c.Stdin)
	}
	answer, _ := c.answers.ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing was changed (-yes skips the question)")
	}
	return nil
}
