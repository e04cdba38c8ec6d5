package preview

import (
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// credentials finds what a source names among the objects that the tree renders.
type credentials struct {
	known  catalog
	source objectKey

	standIns sourcespec.StandIns
	// missing names what the fetch has to do without.
	missing []string
}

func newCredentials(known catalog, source objectKey) *credentials {
	return &credentials{known: known, source: source, standIns: sourcespec.StandIns{Secrets: map[string]map[string][]byte{}, PullSecrets: map[string][]string{}}}
}

// adapt takes out of a source's spec the credentials that are not to be had. It
// returns the Secret of spec.verify, which must stay.
func (c *credentials) adapt(source sourcespec.Source) (trustedKeys *meta.LocalObjectReference) {
	switch {
	case source.Git != nil:
		spec := &source.Git.Spec
		c.keepIfFound(&spec.SecretRef, &spec.ProxySecretRef)
		if spec.Verification != nil {
			return &spec.Verification.SecretRef
		}
	case source.OCI != nil:
		spec := &source.OCI.Spec
		c.keepIfFound(&spec.SecretRef, &spec.CertSecretRef, &spec.ProxySecretRef)
		if spec.ServiceAccountName != "" && !c.findAccount(spec.ServiceAccountName) {
			spec.ServiceAccountName = ""
		}
		if spec.Verify != nil {
			return spec.Verify.SecretRef
		}
	case source.Bucket != nil:
		c.adaptBucket(&source.Bucket.Spec)
	}
	return nil
}

func (c *credentials) adaptBucket(spec *sourcev1.BucketSpec) {
	c.keepIfFound(&spec.SecretRef, &spec.CertSecretRef, &spec.ProxySecretRef)
	if sts := spec.STS; sts != nil && sts.SecretRef != nil {
		if c.keepIfFound(&sts.SecretRef, &sts.CertSecretRef); sts.SecretRef == nil {
			spec.STS = nil
		}
	}
	if spec.Provider == sourcev1.BucketProviderAmazon && spec.SecretRef == nil {
		spec.Provider = sourcev1.BucketProviderGeneric
		c.missing = append(c.missing, "the controller's AWS identity")
	}
}

func (c *credentials) keepIfFound(references ...**meta.LocalObjectReference) {
	for _, reference := range references {
		if *reference != nil && !c.findSecret((*reference).Name) {
			*reference = nil
		}
	}
}

func (c *credentials) find(kind, name string) *unstructured.Unstructured {
	if object := c.known[objectKey{c.source.cluster, kind, c.source.namespace, name}]; object != nil {
		return object.Final
	}
	return nil
}

func (c *credentials) miss(kind, name string) bool {
	c.missing = append(c.missing, fmt.Sprintf("the %s %s/%s", kind, c.source.namespace, name))
	return false
}

// findSecret reports whether all of a Secret is rendered in the clear.
func (c *credentials) findSecret(name string) bool {
	secret := c.find("Secret", name)
	if secret == nil {
		return c.miss("Secret", name)
	}
	data := map[string][]byte{}
	for key, value := range variablesOf(secret, func(string) stages.Variable { return stages.Variable{} }) {
		if value.Unknown || unresolved(value.Value) {
			return c.miss("Secret", name)
		}
		data[key] = []byte(value.Value)
	}
	c.standIns.Secrets[name] = data
	return true
}

func (c *credentials) findAccount(name string) bool {
	account := c.find("ServiceAccount", name)
	if account == nil {
		return c.miss("ServiceAccount", name)
	}
	c.standIns.PullSecrets[name] = nil
	references, _ := account.Object["imagePullSecrets"].([]any)
	for _, reference := range references {
		fields, _ := reference.(map[string]any)
		if secret, _ := fields["name"].(string); c.findSecret(secret) {
			c.standIns.PullSecrets[name] = append(c.standIns.PullSecrets[name], secret)
		}
	}
	return true
}
