// Package process calls a plug-in that is a process of its own, over NATS. The
// process gets one request, and needs neither the log nor the sealing key.
package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	strictjson "sigs.k8s.io/json"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const maxReply = 128 << 20

// Plugin is the plug-in that listens on sluice.plugin.NAME.jobs.
type Plugin struct {
	Line *bus.Line
	Name stages.Name
}

// reply is a [plugin.Response], or what a Go function would return as an error.
type reply struct {
	plugin.Response
	// Objects also takes a document with no kind, which the stage names in its error.
	Objects *kubeobj.Objects `json:"objects"`
	Error   string           `json:"error"`
}

// Run hands the process a request, and waits for it until ctx ends.
func (p Plugin) Run(ctx context.Context, request plugin.Request) (plugin.Response, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return plugin.Response{}, err
	}
	root := "sluice.plugin." + string(p.Name)
	encoded, err = p.Line.HandOver(ctx, root, encoded, maxReply)
	if trouble := p.Line.Trouble(); err != nil && trouble != nil {
		return plugin.Response{}, trouble
	}
	if errors.Is(err, bus.ErrNoListener) {
		return plugin.Response{}, fmt.Errorf("no process listens on %s.jobs", root)
	}
	if err != nil {
		return plugin.Response{}, err
	}
	return decode(encoded)
}

// decode is strict, since a misspelt refusal would let the run pass.
func decode(encoded []byte) (plugin.Response, error) {
	var answer *reply
	unknown, err := strictjson.UnmarshalStrict(encoded, &answer)
	switch err = errors.Join(append(unknown, err)...); {
	case err != nil:
		return plugin.Response{}, fmt.Errorf("its reply cannot be read: %w", err)
	case answer == nil:
		return plugin.Response{}, errors.New("its reply is null; {} lets a run pass")
	case answer.Error != "":
		return plugin.Response{}, errors.New(answer.Error)
	case answer.Objects != nil:
		answer.Response.Objects = *answer.Objects
	}
	return answer.Response, nil
}
