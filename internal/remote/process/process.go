// Package process calls a plug-in that runs as a separate process, over NATS. The process gets one
// request per job, and needs neither the log nor the sealing key. Start at [Plugin.Run].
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

// maxReply is the size limit that docs/guides/plugins.md promises.
const maxReply = 128 << 20

// Plugin is the plug-in that listens on sluice.plugin.NAME.jobs.
type Plugin struct {
	Line *bus.Line
	Name stages.Name
}

// reply is a [plugin.Response], or the error that a Go function would return.
type reply struct {
	plugin.Response
	// Objects also accepts a document with no kind, so that the stage's error can name the document.
	Objects *kubeobj.Objects `json:"objects"`
	Error   string           `json:"error"`
}

// Run sends the request to the process, and waits for the response until ctx ends.
func (p Plugin) Run(ctx context.Context, request plugin.Request) (plugin.Response, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return plugin.Response{}, err
	}
	root := "sluice.plugin." + string(p.Name)
	encoded, err = p.Line.OfferJob(ctx, root, encoded, maxReply)
	if connErr := p.Line.ConnErr(); err != nil && connErr != nil {
		return plugin.Response{}, connErr
	}
	if errors.Is(err, bus.ErrNoListener) {
		return plugin.Response{}, fmt.Errorf("no process listens on %s.jobs", root)
	}
	if err != nil {
		return plugin.Response{}, err
	}
	return decode(encoded)
}

// decode refuses unknown fields, since a misspelt refusal would let the run pass.
func decode(encoded []byte) (plugin.Response, error) {
	var decoded *reply
	unknown, err := strictjson.UnmarshalStrict(encoded, &decoded)
	err = errors.Join(append(unknown, err)...)
	switch {
	case err != nil:
		return plugin.Response{}, fmt.Errorf("its reply cannot be read: %w", err)
	case decoded == nil:
		return plugin.Response{}, errors.New("its reply is null; {} lets a run pass")
	case decoded.Error != "":
		return plugin.Response{}, errors.New(decoded.Error)
	case decoded.Objects != nil:
		decoded.Response.Objects = *decoded.Objects
	}
	return decoded.Response, nil
}
