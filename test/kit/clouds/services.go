package clouds

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
)

// The identities that a ServiceAccount's annotations can name.
const (
	Region         = "eu-west-1"
	AWSRole        = "arn:aws:iam::123456789012:role/reader"
	GoogleProvider = "projects/1/locations/global/workloadIdentityPools/pool/providers/cluster"
)

// The hosts.
const (
	CodeCommit    = "git-codecommit." + Region + ".amazonaws.com"
	ECR           = "123456789012.dkr.ecr." + Region + ".amazonaws.com"
	S3            = "s3.example.com"
	AWSKeys       = "kms." + Region + ".amazonaws.com"
	DevOps        = "dev.azure.com"
	ACR           = "shop.azurecr.io"
	Blobs         = "shop.blob.core.windows.net"
	AzureKeys     = "shop.vault.azure.net"
	GAR           = "europe-docker.pkg.dev"
	GoogleStorage = "storage.googleapis.com"
	GoogleKeys    = "cloudkms.googleapis.com"
	GitHub        = "github.com"
	Vault         = "vault.example.com"
	Cluster       = "cluster.example.com"
	// Stranger is a Git server and a registry of no cloud's, which takes any token.
	Stranger = ECR + ".example.com"

	azureLogin = "login.microsoftonline.com"
)

func (c *Clouds) services() map[string]http.HandlerFunc {
	const basic = `Basic realm="stand-in"`
	git := c.guarded(basic, c.backends.Git.ServeHTTP)
	registry := c.guarded(basic, c.backends.Registry.ServeHTTP)
	return map[string]http.HandlerFunc{
		"sts." + Region + ".amazonaws.com":     awsTokens,
		"api.ecr." + Region + ".amazonaws.com": awsRegistryTokens,
		azureLogin:                             azureTokens,
		"sts.googleapis.com":                   googleTokens,
		"oauth2.googleapis.com":                googleTokens,
		"api.github.com":                       gitHubTokens,

		CodeCommit: git, DevOps: git, GitHub: git, Stranger: registry,
		ECR: registry, GAR: registry, ACR: byPath("/oauth2/exchange", azureRegistryTokens, registry),
		S3: c.guarded("", c.serveS3), Blobs: c.guarded("", c.serveBlobs), GoogleStorage: c.guarded("", c.serveGoogleStorage),
		Cluster: c.guarded("", c.backends.Cluster.ServeHTTP),

		AWSKeys:    c.guarded("", unwrapping("CiphertextBlob", `{"Plaintext": %q}`)),
		GoogleKeys: c.guarded("", unwrapping("ciphertext", `{"plaintext": %q}`)),
		AzureKeys:  c.guarded(`Bearer authorization="https://`+azureLogin+`/tenant", resource="https://vault.azure.net"`, unwrapping("value", `{"value": %q}`)),
		Vault:      byPath("/v1/auth/cluster/login", vaultTokens, c.guarded("", unwrapping("ciphertext", `{"data": {"plaintext": %q}}`))),
	}
}

func byPath(path string, there, elsewhere http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			there(w, r)
		} else {
			elsewhere(w, r)
		}
	}
}

// guarded records whose token a request has, and refuses one with none.
func (c *Clouds) guarded(challenge string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		subject := subjectOf(r)
		if subject == "" {
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		c.mutex.Lock()
		c.logins = append(c.logins, strings.TrimSuffix(r.Host, ":443")+" "+subject)
		c.mutex.Unlock()
		next(w, r)
	}
}

// unwrapping is a key service whose ciphertext is the plaintext.
func unwrapping(field, answer string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request map[string]json.RawMessage
		var ciphertext string
		if json.NewDecoder(r.Body).Decode(&request) != nil || json.Unmarshal(request[field], &ciphertext) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		answerJSON(w, answer, ciphertext)
	}
}

// listing formats each object's name and size.
func (c *Clouds) listing(format, separator string) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(c.backends.Files)) {
		entries = append(entries, fmt.Sprintf(format, name, len(c.backends.Files[name])))
	}
	return strings.Join(entries, separator)
}

func (c *Clouds) serveObject(w http.ResponseWriter, r *http.Request, missing string) {
	content, found := c.backends.Files[path.Base(r.URL.Path)]
	if !found {
		w.Header().Set("x-ms-error-code", "BlobNotFound")
		http.Error(w, missing, http.StatusNotFound)
		return
	}
	w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
	fmt.Fprint(w, content)
}

func (c *Clouds) serveS3(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("list-type") {
		fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", c.listing("<Contents><Key>%s</Key><Size>%d</Size><ETag>1</ETag></Contents>", ""))
		return
	}
	c.serveObject(w, r, "<Error><Code>NoSuchKey</Code></Error>")
}

func (c *Clouds) serveBlobs(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("comp") == "list" {
		fmt.Fprintf(w, "<EnumerationResults><Blobs>%s</Blobs></EnumerationResults>",
			c.listing("<Blob><Name>%s</Name><Properties><Content-Length>%d</Content-Length><Etag>1</Etag></Properties></Blob>", ""))
		return
	}
	c.serveObject(w, r, "")
}

func (c *Clouds) serveGoogleStorage(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/o") {
		answerJSON(w, `{"items": [%s]}`, c.listing(`{"name": %q, "size": "%d", "etag": "1", "generation": "1"}`, ","))
		return
	}
	c.serveObject(w, r, "")
}
