package kustomize

import (
	"cmp"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/kustomize/api/resource"
)

// cloneTimeout is kustomize's, for a URL that sets none.
const cloneTimeout = 27 * time.Second

var (
	// remote matches what kustomize might download or clone.
	remote = regexp.MustCompile(`(?i)^(git::|(https?|ssh|file)://|[a-z][a-z0-9-]*@[^/]+:|github\.com[:/])`)
	// webURL matches what kustomize would download.
	webURL = regexp.MustCompile(`(?i)^https?://`)
	// secretParts matches a URL's password or token, and its query.
	secretParts = regexp.MustCompile(`(?i)(https?://)[^/]*@|\?.*`)
)

// Repository is what a remote base is cloned from.
type Repository struct {
	// URL is as Git would get it, so it can hold credentials.
	URL        string
	Ref        string
	Submodules bool
	Timeout    time.Duration
}

// parseBase returns the repository of a remote base, and the folder in it.
func parseBase(entry string) (repository Repository, dir string, ok bool) {
	if !remote.MatchString(entry) {
		return Repository{}, "", false
	}
	if strings.HasPrefix(strings.ToLower(entry), "git::") {
		entry = entry[len("git::"):] // kustomize would print a warning
	}
	// Kustomize's parser is internal, but an origin shows its result.
	origin := new(resource.Origin).Append(entry)
	if origin.Path == "notCloned" && !strings.Contains(entry, origin.Path) {
		origin.Path = "." // kustomize's name for the top of a repository
	}
	repository = Repository{URL: origin.Repo, Ref: cmp.Or(origin.Ref, "HEAD"), Submodules: true, Timeout: cloneTimeout}
	_, query, _ := strings.Cut(entry, "?")
	if values, err := url.ParseQuery(query); err == nil {
		if wanted, err := strconv.ParseBool(values.Get("submodules")); err == nil {
			repository.Submodules = wanted
		}
		for _, unit := range []string{"", "s"} {
			if timeout, err := time.ParseDuration(values.Get("timeout") + unit); err == nil && timeout > 0 {
				repository.Timeout = timeout
				break
			}
		}
	}
	return repository, origin.Path, origin.Repo != ""
}

// redactURL returns an entry without its credentials and query, for a message.
func redactURL(entry string) string { return secretParts.ReplaceAllString(entry, "$1") }
