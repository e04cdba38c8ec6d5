package fetch_test

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/s3"
)

func TestBucket(t *testing.T) {
	server, err := s3.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	f := newFetcher()
	keys := f.secret("keys", map[string]string{"accesskey": s3.AccessKey, "secretkey": s3.SecretKey})
	bucket := func(name string, objects map[string]string) (sourcespec.Source, *sourcev1.BucketSpec) {
		require.NoError(t, server.Put(t.Context(), name, objects))
		source := &sourcespec.Bucket{Namespace: "team", Spec: sourcev1.BucketSpec{BucketName: name, Endpoint: server.Plain.Address(), Insecure: true, SecretRef: keys}}
		return sourcespec.Source{Bucket: source}, &source.Spec
	}
	private := map[string]string{"a": "private"}

	t.Run("has Flux's revision, and no default exclusions", func(t *testing.T) {
		source, _ := bucket("plain", map[string]string{"b/logo.png": "b", "a.yaml": "a", "folder/": ""})
		got := f.fetch(t, source)
		require.Equal(t, map[string]string{"b/logo.png": "b", "a.yaml": "a"}, got.files)
		index := fmt.Sprintf("a.yaml %x\nb/logo.png %x\n", md5.Sum([]byte("a")), md5.Sum([]byte("b")))
		require.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(index))), got.Revision)
	})
	t.Run("takes the prefix and the ignore rules", func(t *testing.T) {
		source, spec := bucket("ignoring", map[string]string{".sourceignore": "*.md", "apps/a": "a", "apps/b.md": "b", "apps/c.md": "c", "other": "d"})
		spec.Prefix, spec.Ignore = "apps/", new("!c.md")
		got := f.fetch(t, source)
		require.Equal(t, map[string]string{".sourceignore": "*.md", "apps/a": "a", "apps/c.md": "c"}, got.files)
		require.Equal(t, map[string]filetree.OmitReason{"apps/b.md": "ignored"}, got.omitted)
		bucket("ignoring", map[string]string{"apps/b.md": "changed"})
		require.Equal(t, got.Revision, f.fetch(t, source).Revision)
	})
	t.Run("downloads only what changed", func(t *testing.T) {
		source, _ := bucket("changing", map[string]string{"a": "a", "b": "b", "c": "c"})
		f.fetch(t, source)
		bucket("changing", map[string]string{"b": "changed"})
		before := server.Downloads()
		require.Equal(t, map[string]string{"a": "a", "b": "changed", "c": "c"}, f.fetch(t, source).files)
		require.Equal(t, 2, server.Downloads()-before, "the ignore file and b")
	})
	t.Run("speaks TLS through a proxy", func(t *testing.T) {
		source, spec := bucket("private", private)
		spec.Endpoint, spec.Insecure, spec.Region = server.Secure.Address(), false, "us-east-1"
		f.refused(t, source, "BucketOperationFailed", "certificate")
		proxy, secret := f.proxy(t)
		spec.CertSecretRef, spec.ProxySecretRef = f.secret("tls", map[string]string{"ca.crt": string(server.Secure.CA())}), secret
		require.Equal(t, private, f.fetch(t, source).files)
		require.Positive(t, proxy.Connections())
	})
	t.Run("needs the right keys, whatever is cached", func(t *testing.T) {
		source, spec := bucket("private", private)
		f.fetch(t, source)
		spec.SecretRef = nil
		f.refused(t, source, "AuthenticationFailed", "Access Denied")
		spec.SecretRef = f.secret("wrong", map[string]string{"accesskey": s3.AccessKey, "secretkey": "barley"})
		f.refused(t, source, "AuthenticationFailed", "signature")
		spec.SecretRef = f.secret("wrong", map[string]string{"accesskey": s3.AccessKey})
		f.refused(t, source, "AuthenticationFailed", "team/wrong: it needs accesskey and secretkey")
	})
	t.Run("only the provider aws takes the worker's identity", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
		t.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
		source, spec := bucket("private", private)
		spec.SecretRef, spec.Provider = nil, "aws"
		require.Equal(t, private, f.fetch(t, source).files)
		spec.Provider = "generic"
		f.refused(t, source, "AuthenticationFailed", "Access Denied")
	})
	t.Run("says why the worker's identity fails", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_ACCESS_KEY", "")
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", filepath.Join(t.TempDir(), "missing-token")) // so it fails before any request
		source, spec := bucket("private", private)
		spec.SecretRef, spec.Provider = nil, "aws"
		f.refused(t, source, "AuthenticationFailed", "missing-token")
	})
	t.Run("has many downloads under way at once", func(t *testing.T) {
		objects := map[string]string{}
		for i := range 32 {
			objects[fmt.Sprint("file-", i)] = "a"
		}
		var asked sync.WaitGroup
		asked.Add(len(objects))
		backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Plain.Address()})
		door := loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/file-") {
				asked.Done()
				asked.Wait()
			}
			backend.ServeHTTP(w, r)
		}), false, nil)
		source, spec := bucket("many", objects)
		spec.Endpoint = door.Address()
		require.Equal(t, objects, f.fetch(t, source).files)
		door.Close() // not deferred, since it would wait for the downloads that are held
	})
	t.Run("trades an LDAP login for keys", func(t *testing.T) {
		sts := loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("LDAPUsername") == "reader" && r.FormValue("LDAPPassword") == "sesame" {
				fmt.Fprintf(w, `<AssumeRoleWithLDAPIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithLDAPIdentityResult>
					<Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey></Credentials>
					</AssumeRoleWithLDAPIdentityResult></AssumeRoleWithLDAPIdentityResponse>`, s3.AccessKey, s3.SecretKey)
			}
		}), true, nil)
		defer sts.Close()
		source, spec := bucket("private", private)
		spec.SecretRef, spec.STS = nil, &sourcev1.BucketSTSSpec{
			Provider: "ldap", Endpoint: sts.URL,
			SecretRef:     f.secret("ldap", map[string]string{"username": "reader", "password": "sesame"}),
			CertSecretRef: f.secret("tls", map[string]string{"ca.crt": string(sts.CA())}),
		}
		require.Equal(t, private, f.fetch(t, source).files)
	})
	t.Run("one that does not exist is not empty", func(t *testing.T) {
		source, spec := bucket("private", nil)
		spec.BucketName = "gone"
		f.refused(t, source, "BucketOperationFailed", "does not exist")
		spec.Endpoint = server.Plain.URL + "/gone"
		f.refused(t, source, "URLInvalid", "spec.endpoint")
	})
}

func TestUnsupportedBucketFieldsAreRefusedByName(t *testing.T) {
	for field, spec := range map[string]sourcev1.BucketSpec{
		"spec.provider gcp":       {Provider: "gcp"},
		"spec.provider azure":     {Provider: "azure"},
		"spec.serviceAccountName": {ServiceAccountName: "reader"},
		"spec.sts.provider aws":   {STS: &sourcev1.BucketSTSSpec{Provider: "aws"}},
	} {
		t.Run(field, func(t *testing.T) {
			newFetcher().refused(t, sourcespec.Source{Bucket: &sourcespec.Bucket{Spec: spec}}, "Unsupported", field)
		})
	}
}
