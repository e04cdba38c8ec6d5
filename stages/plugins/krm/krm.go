// Package krm runs an executable KRM function as a plug-in.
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
	"time"

	"github.com/sluice-gitops/sluice/api/plugin"
)

const (
	maxOutput = 128 << 20
	// maxMessages is far above what is shown of them, so that no secret is cut before it is masked.
	maxMessages = 256 << 10
	// pipeDelay bounds the wait for a function's children, which may hold its output open.
	pipeDelay = 500 * time.Millisecond
)

// Function is an executable that takes a ResourceList on stdin, and gives one on stdout.
type Function struct {
	Command []string
	// Env names the variables that it gets beside PATH. The rest may be this process' credentials.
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
	output := &bounded{limit: maxOutput, overflow: func() { stop(fmt.Errorf("its output is over the limit of %d MiB", maxOutput>>20)) }}
	messages := &bounded{limit: maxMessages, overflow: func() {}}
	command := exec.CommandContext(ctx, f.Command[0], f.Command[1:]...)
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = bytes.NewReader(input), output, messages, pipeDelay
	command.Env = f.environment(request)
	exit := command.Run()
	if ctx.Err() != nil {
		return plugin.Response{}, context.Cause(ctx)
	}
	response, err := readResponse(output.kept.Bytes(), request)
	if _, exited := errors.AsType[*exec.ExitError](exit); exited && response.Refusal != "" {
		return response, nil // that is how the specification has a function refuse
	}
	if exit != nil {
		return plugin.Response{}, fmt.Errorf("%w%s", exit, strings.TrimRight(": "+messages.kept.String(), ": \n"))
	}
	return response, err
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

// bounded keeps the start of what is written to it.
type bounded struct {
	kept     bytes.Buffer
	limit    int
	overflow func()
}

func (b *bounded) Write(data []byte) (int, error) {
	room := b.limit - b.kept.Len()
	if b.kept.Write(data[:min(len(data), room)]); len(data) > room {
		b.overflow()
	}
	return len(data), nil
}
