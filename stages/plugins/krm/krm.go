// Package krm runs an executable KRM function as a plug-in. Start at [Function].
package krm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/sluice-gitops/sluice/api/plugin"
)

const (
	maxOutput = 128 << 20
	// maxMessages limits stderr. It is far above what is shown, so that no secret is truncated before it is masked.
	maxMessages = 256 << 10
	// pipeDelay bounds the wait for a function's children, which may hold its output open.
	pipeDelay = 500 * time.Millisecond
)

// Function is an executable that takes a ResourceList on stdin, and gives one on stdout.
type Function struct {
	Command []string
	// Env names the environment variables that the function gets in addition to PATH. The others may hold
	// this process's credentials.
	Env []string
}

// Run calls the function.
func (f Function) Run(ctx context.Context, request plugin.Request) (plugin.Response, error) {
	input, err := json.Marshal(newResourceList(request))
	if err != nil {
		return plugin.Response{}, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	output := &limitedBuffer{limit: maxOutput, overflow: func() { stop(fmt.Errorf("its output is over the limit of %d MiB", maxOutput>>20)) }}
	messages := &limitedBuffer{limit: maxMessages, overflow: func() {}}
	command := exec.CommandContext(ctx, f.Command[0], f.Command[1:]...)
	command.Stdin = bytes.NewReader(input)
	command.Stdout = output
	command.Stderr = messages
	command.WaitDelay = pipeDelay
	command.Env = f.environment(request)
	exit := runInGroup(command)
	if ctx.Err() != nil {
		return plugin.Response{}, context.Cause(ctx)
	}
	response, err := readResponse(output.kept.Bytes(), request)
	if _, exited := errors.AsType[*exec.ExitError](exit); exited && response.Refusal != "" {
		return response, nil // the KRM specification has a function refuse in this way
	}
	if exit != nil {
		return plugin.Response{}, fmt.Errorf("%w%s", exit, strings.TrimRight(": "+messages.kept.String(), ": \n"))
	}
	return response, err
}

// runInGroup runs a command in a process group of its own, and kills what is left of the group when the command ends.
func runInGroup(command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	killGroup := func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.Cancel = killGroup
	if err := command.Start(); err != nil {
		return err
	}
	err := command.Wait()
	_ = killGroup() // it fails if the group is empty
	return err
}

func (f Function) environment(request plugin.Request) []string {
	variables := []string{"SLUICE_NAMESPACE=" + request.Namespace, "SLUICE_NAME=" + request.Name}
	for _, name := range append([]string{"PATH"}, f.Env...) {
		if value, set := os.LookupEnv(name); set {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}

// limitedBuffer keeps the first limit bytes that are written to it, and calls overflow for any more.
type limitedBuffer struct {
	kept     bytes.Buffer
	limit    int
	overflow func()
}

func (b *limitedBuffer) Write(data []byte) (int, error) {
	room := b.limit - b.kept.Len()
	b.kept.Write(data[:min(len(data), room)])
	if len(data) > room {
		b.overflow()
	}
	return len(data), nil
}
