// Package fetchtest runs the fetch stage against a store in memory, for the tests of each kind of source. Start
// at [New].
package fetchtest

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

// CountingContent is a store in memory that counts its reads and writes.
type CountingContent struct {
	Values     sync.Map
	Gets, Puts atomic.Int64
}

func (c *CountingContent) Put(_ context.Context, value []byte) (string, error) {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(value))
	c.Values.Store(digest, value)
	c.Puts.Add(1)
	return digest, nil
}

func (c *CountingContent) Get(_ context.Context, digest string) ([]byte, error) {
	c.Gets.Add(1)
	value, ok := c.Values.Load(digest)
	if !ok {
		return nil, errors.New("no such payload")
	}
	return value.([]byte), nil
}

// Fetcher is a stage and the store that it fills.
type Fetcher struct {
	fetch.Stage
	Content *CountingContent
	// SecretData are those of the namespace team, by name.
	SecretData map[string]map[string]string
	// Earlier, if set, makes each fetch that of a source's own run.
	Earlier *sourcespec.Earlier
}

// New returns a stage that may read folders, with an empty store.
func New() *Fetcher {
	return &Fetcher{Stage: fetch.Stage{Folders: true}, Content: &CountingContent{}, SecretData: map[string]map[string]string{}}
}

// AddSecret puts a Secret in the namespace team.
func (f *Fetcher) AddSecret(name string, data map[string]string) *meta.LocalObjectReference {
	f.SecretData[name] = data
	f.Secrets = func(_ context.Context, namespace, name string) (map[string][]byte, error) {
		data, found := f.SecretData[name]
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

// StartProxy starts a proxy, and returns it with its Secret.
func (f *Fetcher) StartProxy(t *testing.T) (*loopback.Proxy, *meta.LocalObjectReference) {
	t.Helper()
	proxy, err := loopback.StartProxy("porter", "gate-word")
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy, f.AddSecret("proxy", map[string]string{"address": proxy.URL, "username": "porter", "password": "gate-word"})
}

// Fetched is a tree in a form that tests can spell.
type Fetched struct {
	stages.Result
	Digest      string
	Files       map[string]string
	Omitted     map[string]filetree.OmitReason
	Executables []string
	Details     sourcespec.SourceDetails
}

// Try fetches a source, checks that the stored tree is consistent, and returns it.
func (f *Fetcher) Try(t *testing.T, source sourcespec.Source) (Fetched, error) {
	t.Helper()
	payloads := stages.NewPayloads(f.Content, nil)
	require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, source))
	if f.Earlier != nil {
		require.NoError(t, stages.EarlierSlot.Put(t.Context(), payloads, *f.Earlier))
	}
	result, err := f.Run(t.Context(), &stages.Job{Payloads: payloads})
	details, _ := stages.SourceDetailsSlot.Get(t.Context(), payloads)
	if err != nil {
		require.Empty(t, stages.TreeSlot.Digest(payloads), "a failed fetch leaves no tree")
		return Fetched{Details: details}, err
	}
	tree, err := stages.GetTree(t.Context(), f.Content, stages.TreeSlot.Digest(payloads))
	require.NoError(t, err)
	require.True(t, slices.IsSortedFunc(tree.Files, func(a, b filetree.File) int { return strings.Compare(a.Path, b.Path) }))
	got := Fetched{Result: result, Details: details, Digest: stages.TreeSlot.Digest(payloads), Files: map[string]string{}, Omitted: map[string]filetree.OmitReason{}}
	for _, file := range tree.Files {
		content, err := tree.Read(t.Context(), f.Content, file.Path)
		require.NoError(t, err)
		require.Len(t, content, int(file.Size))
		got.Files[file.Path] = string(content)
		if file.Executable {
			got.Executables = append(got.Executables, file.Path)
		}
	}
	for _, omission := range tree.Omitted {
		got.Omitted[omission.Path] = omission.Why
	}
	require.Len(t, got.Omitted, len(tree.Omitted))
	return got, nil
}

// Fetch is like [Fetcher.Try], and fails the test on an error.
func (f *Fetcher) Fetch(t *testing.T, source sourcespec.Source) Fetched {
	t.Helper()
	got, err := f.Try(t, source)
	require.NoError(t, err)
	return got
}

// Refused checks that source fails for good, and returns the message.
func (f *Fetcher) Refused(t *testing.T, source sourcespec.Source, reason, message string) string {
	t.Helper()
	_, err := f.Try(t, source)
	failure, ok := errors.AsType[*stages.Failure](err)
	require.True(t, ok, "want a permanent failure, got %v", err)
	require.ErrorContains(t, err, message)
	require.Equal(t, reason, failure.Reason)
	return err.Error()
}
