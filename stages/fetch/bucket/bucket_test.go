package bucket_test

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

	"github.com/sluice-gitops/sluice/stages/kit/cloud"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/s3"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestBucket(t *testing.T) {
	suite.NeedsPrograms(t)
	server, err := s3.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	f := fetchtest.New()
	keys := f.AddSecret("keys", map[string]string{"accesskey": s3.AccessKey, "secretkey": s3.SecretKey})
	bucket := func(name string, objects map[string]string) (sourcespec.Source, *sourcev1.BucketSpec) {
		require.NoError(t, server.Put(t.Context(), name, objects))
		source := &sourcespec.Bucket{Namespace: "team", Spec: sourcev1.BucketSpec{BucketName: name, Endpoint: server.Plain.Address(), Insecure: true, SecretRef: keys}}
		return sourcespec.Source{Bucket: source}, &source.Spec
	}
	private := map[string]string{"a": "private"}

	t.Run("has Flux's revision, and no default exclusions", func(t *testing.T) {
		source, _ := bucket("plain", map[string]string{"b/logo.png": "b", "a.yaml": "a", "folder/": ""})
		got := f.Fetch(t, source)
		require.Equal(t, map[string]string{"b/logo.png": "b", "a.yaml": "a"}, got.Files)
		index := fmt.Sprintf("a.yaml %x\nb/logo.png %x\n", md5.Sum([]byte("a")), md5.Sum([]byte("b")))
		require.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(index))), got.Revision)
	})
	t.Run("takes the prefix and the ignore rules", func(t *testing.T) {
		source, spec := bucket("ignoring", map[string]string{".sourceignore": "*.md", "apps/a": "a", "apps/b.md": "b", "apps/c.md": "c", "other": "d"})
		spec.Prefix, spec.Ignore = "apps/", new("!c.md")
		got := f.Fetch(t, source)
		require.Equal(t, map[string]string{".sourceignore": "*.md", "apps/a": "a", "apps/c.md": "c"}, got.Files)
		require.Equal(t, map[string]filetree.OmitReason{"apps/b.md": "ignored"}, got.Omitted)
		bucket("ignoring", map[string]string{"apps/b.md": "changed"})
		require.Equal(t, got.Revision, f.Fetch(t, source).Revision)
	})
	t.Run("downloads only what changed", func(t *testing.T) {
		source, _ := bucket("changing", map[string]string{"a": "a", "b": "b", "c": "c"})
		f.Fetch(t, source)
		bucket("changing", map[string]string{"b": "changed"})
		before := server.Downloads()
		require.Equal(t, map[string]string{"a": "a", "b": "changed", "c": "c"}, f.Fetch(t, source).Files)
		require.Equal(t, 2, server.Downloads()-before, "the ignore file and b")
	})
	t.Run("speaks TLS through a proxy", func(t *testing.T) {
		source, spec := bucket("private", private)
		spec.Endpoint, spec.Insecure, spec.Region = server.Secure.Address(), false, "us-east-1"
		f.Refused(t, source, "BucketOperationFailed", "certificate")
		proxy, secret := f.StartProxy(t)
		spec.CertSecretRef, spec.ProxySecretRef = f.AddSecret("tls", map[string]string{"ca.crt": string(server.Secure.CA())}), secret
		require.Equal(t, private, f.Fetch(t, source).Files)
		require.Positive(t, proxy.Connections())
	})
	t.Run("needs the right keys, whatever is cached", func(t *testing.T) {
		source, spec := bucket("private", private)
		f.Fetch(t, source)
		spec.SecretRef = nil
		f.Refused(t, source, "AuthenticationFailed", "Access Denied")
		spec.SecretRef = f.AddSecret("wrong", map[string]string{"accesskey": s3.AccessKey, "secretkey": "barley"})
		f.Refused(t, source, "AuthenticationFailed", "signature")
		spec.SecretRef = f.AddSecret("wrong", map[string]string{"accesskey": s3.AccessKey})
		f.Refused(t, source, "AuthenticationFailed", "team/wrong: it needs accesskey and secretkey")
	})
	f.Cloud = cloud.New(nil)
	f.Identities.OwnIdentity = true
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CA_BUNDLE", "") // Flux's library fails with one
	t.Run("only the provider aws takes the worker's identity", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
		t.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
		source, spec := bucket("private", private)
		spec.SecretRef, spec.Provider = nil, "aws"
		require.Equal(t, private, f.Fetch(t, source).Files)
		spec.Provider = "generic"
		f.Refused(t, source, "AuthenticationFailed", "Access Denied")
	})
	t.Run("says why the worker's identity fails", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_ACCESS_KEY", "")
		t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/sluice")
		f.Cloud = cloud.New(nil)                                                             // with no cached keys
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", filepath.Join(t.TempDir(), "missing-token")) // so it fails before any request
		source, spec := bucket("private", private)
		spec.SecretRef, spec.Provider = nil, "aws"
		f.Refused(t, source, "AuthenticationFailed", "missing-token")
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
		require.Equal(t, objects, f.Fetch(t, source).Files)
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
			SecretRef:     f.AddSecret("ldap", map[string]string{"username": "reader", "password": "sesame"}),
			CertSecretRef: f.AddSecret("tls", map[string]string{"ca.crt": string(sts.CA())}),
		}
		require.Equal(t, private, f.Fetch(t, source).Files)
	})
	t.Run("one that does not exist is not empty", func(t *testing.T) {
		source, spec := bucket("private", nil)
		spec.BucketName = "gone"
		f.Refused(t, source, "BucketOperationFailed", "does not exist")
		spec.Endpoint = server.Plain.URL + "/gone"
		f.Refused(t, source, "URLInvalid", "spec.endpoint")
	})
}
