package keys

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/getsops/sops/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/encrypted"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// search makes a dry run of the render to learn which documents it decrypts. Scanning the source instead would ask
// key services about other teams' files.
type search struct {
	ring *keyring
	// deadline ends the wait for key services.
	deadline time.Time
	keys     stages.DataKeys
	// unwrapErrors say why a data key could not be unwrapped.
	unwrapErrors map[string]error
	// pending are the keys that the last dry run lacked. They are unwrapped after the dry run, since a build can hold
	// a lock that other builds wait for.
	pending map[string]sops.Metadata
	values  map[string]bool
	// failed says that a document could not be decrypted.
	failed bool
}

func newSearch(ring *keyring, deadline time.Time) *search {
	return &search{
		ring: ring, deadline: deadline, keys: stages.DataKeys{},
		unwrapErrors: map[string]error{}, pending: map[string]sops.Metadata{}, values: map[string]bool{},
	}
}

// run reports only decryption failures and transient errors. Any other failure of the render is left for its own
// stage to report.
func (s *search) run(ctx context.Context, job *stages.Job) (stages.Decryption, error) {
	output, err := s.build(ctx, job)
	var names []string
	if err == nil {
		names, err = s.openObjects(ctx, output)
	}
	_, permanent := errors.AsType[*stages.Failure](err)
	belongsToLaterStage := permanent && !s.failed
	if err != nil && !belongsToLaterStage {
		return stages.Decryption{}, err
	}
	// A value that is also in the clear in a name, as a database's user often is, needs no mask.
	public := strings.Join(names, "\n")
	values := slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(value string) bool {
		partOfName := redact.Distinctive(value) && strings.Contains(public, value)
		return partOfName || slices.Contains(names, value)
	})
	return stages.Decryption{Keys: s.keys, Values: values}, nil
}

func (s *search) build(ctx context.Context, job *stages.Job) (output *kustomize.Output, err error) {
	for {
		dryRun := *job
		dryRun.Payloads = stages.NewPayloads(discardingContent{job.Payloads.Content}, job.Payloads.Digests)
		_, err = kustomize.Run(ctx, &dryRun, stages.Build, kustomize.Decrypting(s.open, func(render *kustomize.Render) (err error) {
			output, err = render.Whole()
			return err
		}))
		if len(s.pending) == 0 {
			return output, err
		}
		s.unwrapPending(ctx)
	}
}

// openObjects returns the parts of the objects' names.
func (s *search) openObjects(ctx context.Context, output *kustomize.Output) (names []string, err error) {
	for _, document := range output.Documents {
		object := &unstructured.Unstructured{}
		if err := k8sjson.Unmarshal(document.JSON, &object.Object); err != nil {
			return nil, err
		}
		names = append(names, object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName())
		err := encrypted.OpenObject(object.DeepCopy(), s.open)
		if len(s.pending) > 0 {
			s.unwrapPending(ctx)
			err = encrypted.OpenObject(object.DeepCopy(), s.open)
		}
		if err != nil {
			return nil, stages.Fail(meta.BuildFailedReason, fmt.Errorf("%s: %s: %w", document.File, kubeobj.NameOf(object), err))
		}
	}
	return names, nil
}

// open decrypts a document. If its key is not unwrapped yet, open adds the key to pending and returns the document unchanged.
func (s *search) open(source stages.Encrypted) (plain []byte, err error) {
	defer func() { s.failed = s.failed || err != nil }()
	document, err := load(source)
	if err != nil {
		return nil, err
	}
	id := document.keyID()
	if unwrapErr := s.unwrapErrors[id]; unwrapErr != nil {
		return nil, unwrapErr
	}
	if s.keys[id] == nil {
		s.pending[id] = document.tree.Metadata
		return source.Content, nil
	}
	return document.decrypt(s.keys[id], s.recordSecret)
}

// recordSecret notes a value in the forms that an error could quote: whole, as a
// Secret's data decodes, and line by line.
func (s *search) recordSecret(value string) {
	forms := []string{value}
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && redact.Distinctive(string(decoded)) {
		forms = append(forms, string(decoded))
	}
	for line := range strings.Lines(value) {
		forms = append(forms, strings.TrimSpace(line))
	}
	for _, form := range forms {
		if form != "" {
			s.values[strings.ToValidUTF8(form, "\uFFFD")] = true
		}
	}
}

// unwrapPending moves each pending key to keys or to unwrapErrors.
func (s *search) unwrapPending(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	for id, metadata := range s.pending {
		if key, err := s.ring.unwrap(ctx, metadata); err != nil {
			s.unwrapErrors[id] = err
		} else {
			s.keys[id] = key
		}
	}
	clear(s.pending)
}

// discardingContent drops what a dry run would store.
type discardingContent struct{ stages.Content }

func (discardingContent) Put(context.Context, []byte) (string, error) { return "", nil }
