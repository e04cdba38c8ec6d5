package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/internal/view"
)

const (
	// longestPoll is below the idle timeout of common proxies.
	longestPoll = 25 * time.Second
	// pollPause merges a burst of changes into one answer.
	pollPause  = 250 * time.Millisecond
	maxMatches = 50
)

// overview waits while its version equals the parameter "after". Since a version is a hash
// of what this reader sees, it holds across replicas, and reveals nothing about other users' objects.
func (c call) overview() (view.Overview, error) {
	expired := time.After(longestPoll)
	for {
		changed := c.records.Changed()
		overview, err := c.visible()
		if err == nil {
			overview.Version, err = fingerprint(overview)
		}
		if err != nil || overview.Version != c.FormValue("after") {
			return overview, err
		}
		select {
		case <-changed:
			time.Sleep(pollPause)
			continue
		case <-expired:
		case <-c.stopping:
		case <-c.Context().Done():
		}
		return overview, nil
	}
}

func (c call) visible() (view.Overview, error) {
	overview, err := c.records.Overview(c.Context())
	overview.Owners = slices.DeleteFunc(append([]view.Owner{}, overview.Owners...), func(owner view.Owner) bool { return !c.reader.mayList(owner.Key) })
	slices.SortFunc(overview.Owners, func(a, b view.Owner) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Cluster, b.Cluster))
	})
	return overview, err
}

func (c call) objects() (view.Matches, error) {
	found := view.Matches{Objects: []view.Match{}}
	words := strings.Fields(strings.ToLower(c.FormValue("q")))
	if len(words) == 0 {
		return found, statusError{http.StatusBadRequest, "q: give a part of an object's name"}
	}
	overview, err := c.visible()
	for _, owner := range overview.Owners {
		if owner.Applied == "" {
			continue
		}
		for _, name := range owner.Inventory() {
			lower := strings.ToLower(name)
			if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(lower, word) }) {
				continue
			}
			found.More = len(found.Objects) == maxMatches
			if found.More {
				return found, err
			}
			found.Objects = append(found.Objects, view.Match{Object: name, Owner: owner.Key, Run: owner.Applied})
		}
	}
	return found, err
}

func fingerprint[Document any](document Document) (string, error) {
	encoded, err := json.Marshal(document)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:6]), err
}
