package slurm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

var sallocOptions = slices.Concat(jobOptions, []option{{"immediate", 'I', optional, "IMMEDIATE"}})

var salloc = program{usage: "[options] [command [arguments]]", options: sallocOptions, verbatim: true, run: runAlloc}

func runAlloc(ctx context.Context, s *session) error {
	command := s.Args
	if len(command) == 0 {
		command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return err
	}
	sub := &submission{session: s, given: layered(fromEnvironment(sallocOptions, "SALLOC_"), s.flags), command: command[0]}
	sub.request.Name = "interactive"
	return sub.allocate(ctx, func(_ context.Context, a *allocation) (int, error) {
		sub.tell("Granted job allocation %s", a.env["SLURM_JOB_ID"])
		defer sub.tell("Relinquishing job allocation %s", a.env["SLURM_JOB_ID"])
		return sub.runHere(command, a.env)
	})
}

// runHere runs a command on this machine, with a job's variables in place of any other job's.
func (s *submission) runHere(command []string, jobEnv map[string]string) (int, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.request.Dir, s.Stdin, s.Stdout, s.Stderr
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return ofAnotherJob(name, value)
	})
	for name, value := range jobEnv {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// The terminal sends these to the command as well, and the nodes are kept until that has ended.
	fromKeyboard := make(chan os.Signal, 1)
	signal.Notify(fromKeyboard, os.Interrupt, syscall.SIGQUIT)
	defer signal.Stop(fromKeyboard)
	err := cmd.Run()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return max(exit.ExitCode(), 1), nil
	}
	return 0, err
}
