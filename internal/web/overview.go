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

	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/stages"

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
// A caller that says how long to wait gets only the version if nothing has changed.
func (c call) overview() (view.Overview, error) {
	patience := longestPoll
	if c.FormValue("wait") != "" {
		seconds, err := count(c.FormValue("wait"))
		if err != nil {
			return view.Overview{}, statusError{http.StatusBadRequest, "wait: give a number of seconds"}
		}
		patience = min(time.Duration(seconds)*time.Second, longestPoll)
	}
	expired := time.After(patience)
	for {
		changed := c.records.Changed()
		seen, err := c.visible()
		if err == nil {
			seen.Version, err = fingerprint(seen)
		}
		if err != nil || seen.Version != c.FormValue("after") {
			return seen, err
		}
		select {
		case <-changed:
			time.Sleep(pollPause)
			continue
		case <-expired:
		case <-c.stopping:
		case <-c.Context().Done():
		}
		if c.FormValue("wait") != "" {
			return view.Overview{Version: seen.Version}, nil
		}
		return seen, nil
	}
}

func (c call) visible() (view.Overview, error) {
	seen, err := c.records.Overview(c.Context())
	isHidden := func(owner view.Owner) bool { return !c.reader.mayList(owner.Key) }
	seen.Owners = slices.DeleteFunc(append([]view.Owner{}, seen.Owners...), isHidden)
	seen.Policies = slices.DeleteFunc(seen.Policies, isHidden)
	sources := len(seen.Sources)
	seen.Sources = slices.DeleteFunc(seen.Sources, isHidden)
	if len(seen.Sources) == 0 && sources > 0 {
		seen.Unchecked = []string{"sources: you may list none"}
	}
	overview.Summarize(&seen)
	return seen, err
}

func (c call) objects() (view.Matches, error) {
	found := view.Matches{Objects: []view.Match{}}
	words := strings.Fields(strings.ToLower(c.FormValue("q")))
	if len(words) == 0 {
		return found, statusError{http.StatusBadRequest, "q: give a part of an object's name"}
	}
	seen, err := c.visible()
	for _, owner := range seen.Owners {
		match := view.Match{Owner: owner.Key, Run: owner.AppliedRun}
		if failure := owner.Failure; failure != nil && failure.Stage == string(stages.Apply) {
			match.Refused = failure.Run
			match.Run = cmp.Or(match.Run, failure.Run)
		}
		if match.Run == "" {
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
			match.Object = name
			found.Objects = append(found.Objects, match)
		}
	}
	return found, err
}

func fingerprint[Document any](document Document) (string, error) {
	encoded, err := json.Marshal(document)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:6]), err
}
