package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// namesAt returns the ConfigMaps of the nth commit, each of which holds n. Some
// are in all commits, some in two, and one leaves and comes back.
func namesAt(n int) []string {
	names := []string{"a", "b", "c", fmt.Sprint("passing-", n), fmt.Sprint("passing-", n+1)}
	if n%4 < 2 {
		names = append(names, "returning")
	}
	return names
}

// commit makes the nth commit, with any further manifests, and returns its revision.
func (l *layout) commit(n int, more ...string) string {
	var text string
	for _, name := range namesAt(n) {
		text += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {commit: '%d'}}\n", name, n)
	}
	for _, manifest := range more {
		text += "---\n" + manifest + "\n"
	}
	hash, err := l.repository.Commit(gitserver.Change{Message: "Change", Files: map[string]string{"app/all.yaml": text}})
	assert.NoError(l.t, err)
	return "main@sha1:" + hash
}

// awaitAnyAt waits until some cluster has begun to apply the nth commit or a later one. It
// asks again and again, since a watch would not outlive its API server.
func (l *layout) awaitAnyAt(n int, patience time.Duration) error {
	return wait.PollUntilContextTimeout(l.t.Context(), 100*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		return slices.ContainsFunc(l.clusters, func(c *cluster) bool {
			var first corev1.ConfigMap
			_ = c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "a"}, &first)
			at, _ := strconv.Atoi(first.Data["commit"])
			return at >= n
		}), nil
	})
}

// wantAt checks that a cluster has the objects of the nth commit, and no others.
func (l *layout) wantAt(c *cluster, n int) {
	l.t.Helper()
	var list corev1.ConfigMapList
	require.NoError(l.t, c.Client.List(l.t.Context(), &list, client.InNamespace(namespace)))
	got, want := map[string]string{}, map[string]string{}
	for _, item := range list.Items {
		got[item.Name] = item.Data["commit"]
	}
	for _, name := range namesAt(n) {
		want[name] = strconv.Itoa(n)
	}
	assert.Equal(l.t, want, got, "in %s", c.name)
}

// history is what was done to a cluster's ConfigMaps, as its API server tells it.
type history struct {
	// commits are those of which something was applied, in order.
	commits         []int
	writes, deletes int
}

// checkHistory wants no commit written after a later one, and nothing deleted that the newest written has.
func (l *layout) checkHistory(c *cluster) (h history) {
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	end := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "end"}}
	require.NoError(l.t, c.Client.Create(ctx, end))
	watcher, err := c.Client.Watch(ctx, &corev1.ConfigMapList{}, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "1"}})
	require.NoError(l.t, err)
	defer watcher.Stop()
	newest, seen := 0, map[int]bool{}
	written := map[string]int{}
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*corev1.ConfigMap)
		require.True(l.t, ok, "watching %s: %v", c.name, event.Object)
		if object.Name == end.Name {
			h.commits = slices.Sorted(maps.Keys(seen))
			return h
		}
		if event.Type == watch.Deleted {
			h.deletes++
			assert.NotContains(l.t, namesAt(newest), object.Name, "%s: pruned at commit %d", c.name, newest)
			continue
		}
		n, err := strconv.Atoi(object.Data["commit"])
		require.NoError(l.t, err)
		keepsItsData := event.Type == watch.Modified && written[object.Name] == n
		if keepsItsData && !slices.Contains(namesAt(newest), object.Name) {
			continue // a deletion that waits annotates its object
		}
		written[object.Name] = n
		assert.GreaterOrEqual(l.t, n, newest, "%s: %s was %s from an older commit", c.name, object.Name, event.Type)
		h.writes, newest, seen[n] = h.writes+1, max(newest, n), true
	}
	require.Fail(l.t, "the history of "+c.name+" ends early")
	return h
}
