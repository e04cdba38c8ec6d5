package incremental_test

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/namespace"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// rig calls the stages on one store, so that equal payloads have equal digests.
type rig struct {
	*engine.Engine
	// identity is the age key that the Kustomization decrypts with.
	identity string
}

func newRig(t *testing.T, identity string) *rig {
	t.Helper()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	key, err := store.RandomKey()
	require.NoError(t, err)
	e, err := engine.New(t.Context(), b, key, zap.NewNop())
	require.NoError(t, err)
	return &rig{e, identity}
}

// inputs fetches a tree, and returns what the controller would start a run of spec with.
func (r *rig) inputs(t *testing.T, tree treegen.Tree, spec stages.Spec) *stages.Payloads {
	t.Helper()
	ctx, dir, fetched, inputs := t.Context(), t.TempDir(), r.NewPayloads(), r.NewPayloads()
	require.NoError(t, tree.Write(dir))
	require.NoError(t, stages.SourceSlot.Put(ctx, fetched, sourcespec.Source{Folder: &sourcespec.Folder{Path: dir}}))
	_, err := (&fetch.Stage{Folders: true}).Run(ctx, &stages.Job{Payloads: fetched})
	require.NoError(t, err)
	variables, err := resolve.Variables(spec.Kustomization.PostBuild, variablesOf(tree))
	require.NoError(t, errors.Join(err,
		stages.SourceSlot.Put(ctx, inputs, sourcespec.Source{Artifact: &filetree.Artifact{Tree: stages.TreeSlot.Digest(fetched)}}),
		stages.SpecSlot.Put(ctx, inputs, spec),
		stages.VariablesSlot.Put(ctx, inputs, variables),
	))
	return inputs
}

func specOf(t *testing.T, tree treegen.Tree) (spec stages.Spec) {
	t.Helper()
	text, err := yaml.Marshal(tree.Kustomization().Spec)
	require.NoError(t, errors.Join(err, yaml.Unmarshal(text, &spec.Kustomization)))
	return spec
}

func variablesOf(tree treegen.Tree) resolve.VariableReader {
	return func(reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		variables := map[string]stages.Variable{}
		for text := range strings.SplitSeq(tree[treegen.Entry+"/variables.yaml"], "---\n") {
			var object struct {
				Kind string
				Data map[string]string
			}
			if err := yaml.Unmarshal([]byte(text), &object); err != nil {
				return nil, err
			}
			for name, value := range object.Data {
				if decoded, _ := base64.StdEncoding.DecodeString(value); object.Kind == "Secret" {
					value = string(decoded)
				}
				if object.Kind == reference.Kind {
					variables[name] = stages.Variable{Value: value}
				}
			}
		}
		return variables, nil
	}
}

// respecified returns inputs with another spec.
func respecified(t *testing.T, inputs *stages.Payloads, spec stages.Spec) *stages.Payloads {
	t.Helper()
	other := stages.NewPayloads(inputs.Content, inputs.Digests)
	require.NoError(t, stages.SpecSlot.Put(t.Context(), other, spec))
	return other
}

// render returns the event that the run's last stage would write. With nil bases, it is cold.
func (r *rig) render(t *testing.T, inputs *stages.Payloads, bases *build.Bases) store.Entry {
	t.Helper()
	return r.renderAtOnce(t, bases, inputs)[0]
}

func (r *rig) renderAtOnce(t *testing.T, bases *build.Bases, inputs ...*stages.Payloads) []store.Entry {
	t.Helper()
	var group errgroup.Group
	entries := make([]store.Entry, len(inputs))
	for i := range inputs {
		group.Go(func() (err error) {
			entries[i].Event, err = r.runStages(t.Context(), inputs[i], bases)
			return err
		})
	}
	require.NoError(t, group.Wait())
	return entries
}

func (r *rig) runStages(ctx context.Context, inputs *stages.Payloads, bases *build.Bases) (store.Event, error) {
	job := &stages.Job{Namespace: "flux-system", Name: "app", Payloads: stages.NewPayloads(inputs.Content, inputs.Digests)}
	route := []stages.Stage{
		&fetch.Stage{}, build.Stage{Decrypt: keys.Decrypt, Bases: bases}, patch.Stage{Decrypt: keys.Decrypt}, namespace.Stage{}, postbuild.Stage{Decrypt: keys.Decrypt},
	}
	spec, err := stages.SpecSlot.Get(ctx, inputs)
	if spec.Kustomization.Decryption != nil {
		route = slices.Insert(route, 1, stages.Stage(&keys.Stage{Keyring: r.keyring}))
	}
	for i := 0; err == nil && i < len(route); i++ {
		_, err = route[i].Run(ctx, job)
	}
	if _, failed := errors.AsType[*stages.Failure](err); failed {
		return store.Event{Outcome: store.Failed, Message: err.Error(), Payloads: job.Payloads.Digests}, nil
	}
	return store.Event{Outcome: store.Succeeded, Payloads: job.Payloads.Digests}, err
}

func (r *rig) keyring(context.Context, string, *kustomizev1.Decryption) (map[string][]byte, error) {
	return map[string][]byte{"test.agekey": []byte(r.identity)}, nil
}

// account is all that people are told of a render: objects, verdicts, findings and blame.
func account(t *testing.T, payloads *stages.Payloads) string {
	t.Helper()
	run := &provenance.Run{Name: treegen.Run}
	require.NoError(t, run.Load(t.Context(), payloads))
	report, err := findings.Explain([]*provenance.Run{run}, findings.Options{})
	require.NoError(t, err)
	all := []any{report}
	for _, object := range run.Rendered() {
		lines, err := object.Blame()
		require.NoError(t, err)
		all = append(all, lines)
	}
	text, err := yaml.Marshal(all)
	require.NoError(t, err)
	return string(text)
}
