package autojoin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/internal/machine/hostenv"
)

// maxOutputBytes bounds each of a program's outputs. It allows for thousands of addresses.
const maxOutputBytes = 64 << 10

// minSecretBytes keeps arguments such as "-q" from being blanked out of every word of an error.
const minSecretBytes = 6

// parseCommand reads what follows "exec=": a program and its arguments, with spaces between them.
// Only the program knows which arguments are secret, so none is shown.
func parseCommand(text string) (*query, error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return nil, errors.New("exec= names no program")
	}
	if strings.ContainsAny(words[0], `="'`) {
		return nil, errors.New("exec= must be followed by a program; no shell reads it, so it takes no quotes or variables")
	}
	q := &query{shown: "exec=" + words[0]}
	q.find = func(ctx context.Context, _ *query) ([]string, error) { return runCommand(ctx, words) }
	if len(words) > 1 {
		q.shown += " " + hostenv.Redacted
	}
	for _, argument := range words[1:] {
		_, value, _ := strings.Cut(argument, "=")
		for _, secret := range []string{argument, value} {
			if len(secret) >= minSecretBytes {
				q.conceal(secret)
			}
		}
	}
	return q, nil
}

func runCommand(ctx context.Context, words []string) ([]string, error) {
	var stdout, stderr boundedOutput
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = time.Second // a child that it leaves behind may hold the pipes
	err := cmd.Run()
	switch {
	case stdout.overflowed:
		return nil, fmt.Errorf("the program printed more than %d KiB", maxOutputBytes>>10)
	case ctx.Err() != nil:
		return nil, fmt.Errorf("the program did not end in time: %w", ctx.Err())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(stderr.text.String()))
	}
	addrs := strings.Fields(strings.TrimPrefix(stdout.text.String(), "\ufeff"))
	for i, addr := range addrs {
		if !isAddress(addr) {
			return nil, fmt.Errorf("word %d of the program's output is no address", i+1)
		}
	}
	return addrs, nil
}

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

// isAddress reports whether a word is an IP address or a host's name, with or without a port.
func isAddress(word string) bool {
	if host, port, err := net.SplitHostPort(word); err == nil {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return false
		}
		word = host
	}
	_, err := netip.ParseAddr(strings.Trim(word, "[]"))
	return err == nil || hostName.MatchString(word)
}

// boundedOutput keeps the start of what a program prints.
type boundedOutput struct {
	text       strings.Builder
	overflowed bool
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	room := maxOutputBytes - b.text.Len()
	b.text.Write(p[:min(len(p), room)])
	b.overflowed = b.overflowed || len(p) > room
	return len(p), nil
}
