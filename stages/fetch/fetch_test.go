package fetch_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// countingContent is a store in memory that counts its reads and writes.
type countingContent struct {
	values     sync.Map
	gets, puts atomic.Int64
}

func (c *countingContent) Put(_ context.Context, value []byte) (string, error) {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(value))
	c.values.Store(digest, value)
	c.puts.Add(1)
	return digest, nil
}

func (c *countingContent) Get(_ context.Context, digest string) ([]byte, error) {
	c.gets.Add(1)
	value, ok := c.values.Load(digest)
	if !ok {
		return nil, errors.New("no such payload")
	}
	return value.([]byte), nil
}

// fetcher is a stage and the store that it fills.
type fetcher struct {
	fetch.Stage
	content *countingContent
	// secrets are those of the namespace team, by name.
	secrets map[string]map[string]string
}

func newFetcher() *fetcher {
	return &fetcher{Stage: fetch.Stage{Folders: true}, content: &countingContent{}, secrets: map[string]map[string]string{}}
}

// secret puts a Secret in the namespace team.
func (f *fetcher) secret(name string, data map[string]string) *meta.LocalObjectReference {
	f.secrets[name] = data
	f.Secrets = func(_ context.Context, namespace, name string) (map[string][]byte, error) {
		data, found := f.secrets[name]
		if namespace != "team" || !found {
			return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "secrets"}, name)
		}
		secret := map[string][]byte{}
		for key, value := range data {
			secret[key] = []byte(value)
		}
		return secret, nil
	}
	return &meta.LocalObjectReference{Name: name}
}

// proxy starts a proxy, and returns it with its Secret.
func (f *fetcher) proxy(t *testing.T) (*loopback.Proxy, *meta.LocalObjectReference) {
	t.Helper()
	proxy, err := loopback.StartProxy("porter", "gate-word")
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy, f.secret("proxy", map[string]string{"address": proxy.URL, "username": "porter", "password": "gate-word"})
}

// fetched is a tree in a form that tests can spell.
type fetched struct {
	stages.Result
	digest      string
	files       map[string]string
	omitted     map[string]filetree.OmitReason
	executables []string
	details     sourcespec.SourceDetails
}

func (f *fetcher) try(t *testing.T, source sourcespec.Source) (fetched, error) {
	t.Helper()
	payloads := stages.NewPayloads(f.content, nil)
	require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, source))
	result, err := f.Run(t.Context(), &stages.Job{Payloads: payloads})
	details, _ := stages.SourceDetailsSlot.Get(t.Context(), payloads)
	if err != nil {
		require.Empty(t, stages.TreeSlot.Digest(payloads), "a failed fetch leaves no tree")
		return fetched{details: details}, err
	}
	tree, err := stages.TreeSlot.Get(t.Context(), payloads)
	require.NoError(t, err)
	require.True(t, slices.IsSortedFunc(tree.Files, func(a, b filetree.File) int { return strings.Compare(a.Path, b.Path) }))
	got := fetched{Result: result, details: details, digest: stages.TreeSlot.Digest(payloads), files: map[string]string{}, omitted: map[string]filetree.OmitReason{}}
	for _, file := range tree.Files {
		content, err := f.content.Get(t.Context(), file.Digest)
		require.NoError(t, err)
		require.Len(t, content, int(file.Size))
		got.files[file.Path] = string(content)
		if file.Executable {
			got.executables = append(got.executables, file.Path)
		}
	}
	for _, omission := range tree.Omitted {
		got.omitted[omission.Path] = omission.Why
	}
	require.Len(t, got.omitted, len(tree.Omitted))
	return got, nil
}

func (f *fetcher) fetch(t *testing.T, source sourcespec.Source) fetched {
	t.Helper()
	got, err := f.try(t, source)
	require.NoError(t, err)
	return got
}

// refused checks that source fails for good, and returns the message.
func (f *fetcher) refused(t *testing.T, source sourcespec.Source, reason, message string) string {
	t.Helper()
	_, err := f.try(t, source)
	failure, ok := errors.AsType[*stages.Failure](err)
	require.True(t, ok, "want a permanent failure, got %v", err)
	require.ErrorContains(t, err, message)
	require.Equal(t, reason, failure.Reason)
	return err.Error()
}

func TestArtifactRefersToItsTree(t *testing.T) {
	f := newFetcher()
	first := f.fetch(t, folder(writeFolder(t, map[string]string{"a.yaml": "a"})))
	again := f.fetch(t, sourcespec.Source{Artifact: &filetree.Artifact{Revision: "main@sha1:abc", Tree: first.digest}})
	require.Equal(t, first.files, again.files)
	require.Equal(t, "main@sha1:abc", again.Revision)
}

func TestUnknownSourceIsRefused(t *testing.T) {
	newFetcher().refused(t, sourcespec.Source{}, "Unsupported", "kind")
}
