package findings_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

var seeds = flag.Uint64("seeds", 60, "how many trees to generate")

func TestGeneratedTrees(t *testing.T) {
	sluice := rendertest.Start(t)
	var rendered, lines, mended int
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tree := treegen.Generate(seed)
			run := explainTree(t, sluice, tree, findings.Options{}).Runs[1]
			if run.Error != "" {
				return
			}
			rendered++
			requireCompleteRecord(t, run)
			for _, object := range run.Run.Rendered() {
				lines += requireBlame(t, tree, object)
			}
			for i, patch := range run.Patches {
				require.Equal(t, len(patch.Matched) == 0, patch.Verdict == provenance.Unmatched, "%s is %s", patch.At, patch.Verdict)
				for _, finding := range run.Findings {
					if finding.Code != stages.PatchUnmatched || finding.At != patch.At || !isListEntry(patch) {
						continue
					}
					for _, edit := range finding.Edits {
						after := explainTree(t, sluice, applyEdit(t, tree, finding.Position, edit), findings.Options{}).Runs[1]
						// Once it matches, a made-up patch may fail on its object.
						same := slices.IndexFunc(after.Patches, func(p *provenance.Patch) bool {
							return p.Name == patch.Name && strings.HasPrefix(p.At, finding.Position.File)
						})
						require.NotEqual(t, -1, same, "patch %d: %s", i, after.Error)
						require.NotEqual(t, provenance.Unmatched, after.Patches[same].Verdict, "%s: %s; %s", finding.At, finding.Message, finding.Fix)
						mended++
					}
				}
			}
		})
	}
	t.Logf("%d trees rendered, %d lines blamed, %d fixes tried", rendered, lines, mended)
	require.Greater(t, rendered, int(*seeds/2))
	require.NotZero(t, mended)
}

func isListEntry(patch *provenance.Patch) bool { return strings.HasSuffix(patch.Name, "]") }

// requireCompleteRecord lays the recorded changes over the loaded objects with
// a JSON Patch library, so that the check shares no code with the record's reader.
func requireCompleteRecord(t *testing.T, run *findings.RunReport) {
	t.Helper()
	documents := map[stages.ObjectID][]byte{}
	for _, step := range run.Run.Steps() {
		require.False(t, step.Kind == stages.StepEncoding && len(step.Effects) > 0, "a step's changes went unrecorded: %v", step.Effects)
		for _, effect := range step.Effects {
			switch {
			case effect.Created != nil:
				documents[effect.Object] = marshal(t, effect.Created)
			case effect.Deleted:
				delete(documents, effect.Object)
			}
			for _, change := range effect.Changes {
				documents[effect.Object] = applyChange(t, documents[effect.Object], change)
			}
		}
	}
	var want, got []string
	for i, object := range run.Objects {
		want = append(want, string(marshal(t, object.Object)))
		require.JSONEq(t, want[i], string(marshal(t, run.Run.Rendered()[i].Document())))
	}
	for _, document := range documents {
		decoded, err := jsondoc.Document(document)
		require.NoError(t, err)
		got = append(got, string(marshal(t, decoded)))
	}
	require.ElementsMatch(t, want, got)
}

func applyChange(t *testing.T, document []byte, change jsondoc.Change) []byte {
	t.Helper()
	type operation struct {
		Op    jsondoc.Op `json:"op"`
		Path  string     `json:"path"`
		From  string     `json:"from,omitempty"`
		Value any        `json:"value"`
	}
	operations := []operation{{Op: change.Op, Path: change.Field, Value: change.To}}
	switch change.Op {
	case jsondoc.Move:
		operations[0].From = change.Field[:strings.LastIndex(change.Field, "/")+1] + strconv.Itoa(change.Index)
	case jsondoc.Remove, jsondoc.Replace:
		var was any
		was, err := jsondoc.Document(document)
		require.NoError(t, err)
		for _, key := range jsondoc.SplitPointer(change.Field) {
			was, _ = jsondoc.Child(was, key)
		}
		require.Equal(t, was, change.From)
	case jsondoc.Add:
	}
	patch, err := jsonpatch.DecodePatch(marshal(t, operations))
	require.NoError(t, err)
	options := jsonpatch.NewApplyOptions()
	options.EnsurePathExistsOnAdd = true
	changed, err := patch.ApplyWithOptions(document, options)
	require.NoError(t, err, "%+v", change)
	return changed
}

// requireBlame wants a real line of a real file for every line of the object.
func requireBlame(t *testing.T, tree treegen.Tree, object *provenance.Object) int {
	t.Helper()
	lines, err := object.Blame()
	require.NoError(t, err)
	for _, line := range lines {
		require.NotEmpty(t, line.Stage, "%+v", line)
		file, number, _ := strings.Cut(line.At, ":")
		n, err := strconv.Atoi(number)
		require.NoError(t, err, "%s: %+v", object.Name(), line)
		source := strings.Split(tree[file], "\n")
		require.Less(t, n, len(source)+1, "%+v", line)
		keys := jsondoc.SplitPointer(line.Field)
		if _, err := strconv.Atoi(keys[len(keys)-1]); err != nil && line.Kind == stages.StepResource {
			require.Contains(t, source[n-1], keys[len(keys)-1], "%s: %+v", object.Name(), line)
		}
	}
	return len(lines)
}

func marshal(t *testing.T, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return encoded
}
