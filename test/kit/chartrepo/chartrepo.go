// Package chartrepo runs a Helm chart repository on loopback, and pushes charts to a test registry.
package chartrepo

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// IndexFile is the path of a repository's index.
const IndexFile = "index.yaml"

// Options say how clients reach a [Repository]. The zero value is open, plain HTTP.
type Options struct {
	// TLS serves HTTPS, with the certificate that CA returns.
	TLS bool
	// Client, if set, is required as a TLS certificate.
	Client *loopback.Certificate
	// Username and Password, if set, are required as basic authentication.
	Username, Password string
}

// Entry is one version of a chart in the index.
type Entry struct {
	chart.Metadata
	URLs    []string  `json:"urls"`
	Created time.Time `json:"created"`
	Digest  string    `json:"digest,omitempty"`
}

// Repository serves an index and its charts from memory. Its URL is spec.url.
type Repository struct {
	loopback.Server

	options  Options
	mutex    sync.Mutex
	entries  map[string][]Entry
	files    map[string][]byte
	requests map[string]int
}

// Start starts a repository with no chart.
func Start(options Options) *Repository {
	r := &Repository{options: options, entries: map[string][]Entry{}, requests: map[string]int{}}
	r.files = map[string][]byte{IndexFile: []byte("apiVersion: v1\nentries: {}\n")}
	r.Server = loopback.Serve(http.HandlerFunc(r.serve), options.TLS, options.Client)
	return r
}

func (r *Repository) serve(w http.ResponseWriter, request *http.Request) {
	username, password, _ := request.BasicAuth()
	loggedIn := username == r.options.Username && password == r.options.Password
	if r.options.Username != "" && !loggedIn {
		w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		http.Error(w, "who are you?", http.StatusUnauthorized)
		return
	}
	path := strings.TrimPrefix(request.URL.Path, "/")
	r.mutex.Lock()
	content, found := r.files[path]
	r.requests[path]++
	r.mutex.Unlock()
	if !found {
		http.NotFound(w, request)
		return
	}
	_, _ = w.Write(content) // a client may hang up
}

// Add packages a chart as NAME-VERSION.tgz, and lists it in the place of any of
// the same version. The edits change what the index says of it.
func (r *Repository) Add(files Files, edits ...func(*Entry)) error {
	packed, err := files.Package()
	if err != nil {
		return err
	}
	metadata, _ := files.Metadata() // Package has read it
	path := metadata.Name + "-" + metadata.Version + ".tgz"
	entry := Entry{Metadata: metadata, URLs: []string{path}, Created: time.Now(), Digest: fmt.Sprintf("%x", sha256.Sum256(packed))}
	for _, edit := range edits {
		edit(&entry)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	others := slices.DeleteFunc(r.entries[entry.Name], func(other Entry) bool { return other.Version == entry.Version })
	r.entries[entry.Name] = append(others, entry)
	r.files[path] = packed
	r.files[IndexFile], err = yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": r.entries})
	return err
}

// AddFolder adds the chart in a folder.
func (r *Repository) AddFolder(dir string) error {
	files, err := Read(dir)
	if err != nil {
		return err
	}
	return r.Add(files)
}

// Put serves content at a path, and leaves the index as it is.
func (r *Repository) Put(path string, content []byte) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.files[path] = content
}

// Requests counts the admitted requests so far whose path ends in suffix, such as [IndexFile] or ".tgz".
func (r *Repository) Requests(suffix string) (count int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for path, requests := range r.requests {
		if strings.HasSuffix(path, suffix) {
			count += requests
		}
	}
	return count
}
