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

// search rehearses the render to learn which documents it opens. Scanning the
// source instead would ask key services about other teams' files.
type search struct {
	ring *keyring
	// deadline ends the wait for key services.
	deadline time.Time
	keys     stages.DataKeys
	// refusals say why a data key could not be unwrapped.
	refusals map[string]error
	// wanted are the keys that the last rehearsal lacked. They are unwrapped after
	// it, since a build can hold a lock that other builds wait for.
	wanted map[string]sops.Metadata
	values map[string]bool
	// failed says that a document could not be decrypted.
	failed bool
}

func newSearch(ring *keyring, deadline time.Time) *search {
	return &search{
		ring: ring, deadline: deadline, keys: stages.DataKeys{},
		refusals: map[string]error{}, wanted: map[string]sops.Metadata{}, values: map[string]bool{},
	}
}

// run leaves a failure that is not one of decryption to the stage that it belongs to.
func (s *search) run(ctx context.Context, job *stages.Job) (stages.Decryption, error) {
	output, err := s.build(ctx, job)
	var names []string
	if err == nil {
		names, err = s.openObjects(ctx, output)
	}
	if _, permanent := errors.AsType[*stages.Failure](err); err != nil && (!permanent || s.failed) {
		return stages.Decryption{}, err
	}
	// A value that is also in the clear in a name, as a database's user often is, needs no mask.
	public := strings.Join(names, "\n")
	values := slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(value string) bool {
		return redact.Distinctive(value) && strings.Contains(public, value) || slices.Contains(names, value)
	})
	return stages.Decryption{Keys: s.keys, Values: values}, nil
}

func (s *search) build(ctx context.Context, job *stages.Job) (output *kustomize.Output, err error) {
	for {
		rehearsal := *job
		rehearsal.Payloads = stages.NewPayloads(readOnly{job.Payloads.Content}, job.Payloads.Digests)
		_, err = kustomize.Run(ctx, &rehearsal, stages.Build, kustomize.Decrypting(s.open, func(render *kustomize.Render) (err error) {
			output, err = render.Whole()
			return err
		}))
		if !s.unwrapWanted(ctx) {
			return output, err
		}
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
		if s.unwrapWanted(ctx) {
			err = encrypted.OpenObject(object.DeepCopy(), s.open)
		}
		if err != nil {
			return nil, stages.Fail(meta.BuildFailedReason, fmt.Errorf("%s: %s: %w", document.File, kubeobj.NameOf(object), err))
		}
	}
	return names, nil
}

// open hands back a document as it is if its key has yet to be unwrapped.
func (s *search) open(source stages.Encrypted) (plain []byte, err error) {
	defer func() { s.failed = s.failed || err != nil }()
	document, err := load(source)
	if err != nil {
		return nil, err
	}
	id := document.keyID()
	if refusal := s.refusals[id]; refusal != nil {
		return nil, refusal
	}
	if s.keys[id] == nil {
		s.wanted[id] = document.tree.Metadata
		return source.Content, nil
	}
	return document.decrypt(s.keys[id], s.remember)
}

// remember notes a value in the forms that an error could quote: whole, as a
// Secret's data decodes, and line by line.
func (s *search) remember(value string) {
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

// unwrapWanted reports whether there was a key to try.
func (s *search) unwrapWanted(ctx context.Context) bool {
	ctx, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	for id, metadata := range s.wanted {
		if key, err := s.ring.unwrap(ctx, metadata); err != nil {
			s.refusals[id] = err
		} else {
			s.keys[id] = key
		}
	}
	defer clear(s.wanted)
	return len(s.wanted) > 0
}

// readOnly drops what a rehearsal would store.
type readOnly struct{ stages.Content }

func (readOnly) Put(context.Context, []byte) (string, error) { return "", nil }
