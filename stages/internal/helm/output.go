package helm

// Lookup templates a chart to record its answers, and build templates it again from those answers. Both
// renders give the same text, so a build takes it from the lookup if that ran in the same process.

import (
	"context"
	"encoding/json"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

const (
	// maxOutputsBytes bounds the memory of the outputs in [Charts], and maxOutputBytes the part of it for one render.
	maxOutputsBytes = 4 << 20
	maxOutputBytes  = maxOutputsBytes / 4
)

// inputs are all that a release's own render depends on, apart from its answers.
type inputs struct {
	name, namespace string
	// These are the digests of the slots.
	tree, spec, values string
}

type outputKey struct {
	inputs
	// answers is their JSON.
	answers string
}

// output is what a render has made.
type output struct {
	// files is the result of [Release.render].
	files map[string]string
	size  int
}

// Size implements [sizedcache.Value].
func (o output) Size() int { return o.size }

// Record templates the chart, so that script records what the templates ask for. Prepared must come from [Release.Values].
func (r *Release) Record(ctx context.Context, prepared *Prepared, script *Script) error {
	files, err := r.render(ctx, prepared, script)
	if err != nil || r.charts == nil {
		return err
	}
	key, err := r.outputKey(script.Answers)
	made := output{files: files, size: valueOverhead + len(key.answers)}
	for name, text := range files {
		made.size += valueOverhead + len(name) + len(text)
	}
	if err == nil && made.size <= maxOutputBytes {
		r.charts.outputs.Add(key, made, maxOutputsBytes)
	}
	return err
}

// playBack returns the files of the release's own render. Prepared must come from [Release.Values].
func (r *Release) playBack(ctx context.Context, prepared *Prepared, answers helmspec.Answers) (map[string]string, error) {
	if key, err := r.outputKey(answers); err == nil && r.charts != nil {
		if made, found := r.charts.outputs.Take(key); found {
			return made.files, nil
		}
	}
	return r.render(ctx, prepared, Playback(answers))
}

func (r *Release) outputKey(answers helmspec.Answers) (outputKey, error) {
	encoded, err := json.Marshal(answers)
	return outputKey{inputs: r.inputs, answers: string(encoded)}, err
}
