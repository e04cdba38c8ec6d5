package preview

import (
	"fmt"
	"slices"
	"strings"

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
	// unverified says which checks of the cluster's fetch are left out.
	unverified []string
}

func newCredentials(known catalog, source objectKey) *credentials {
	return &credentials{known: known, source: source, standIns: sourcespec.StandIns{Secrets: map[string]map[string][]byte{}, PullSecrets: map[string][]string{}}}
}

// adapt collects the credentials that the source names. It removes from the source's spec those that the tree does
// not render, a cloud's login, and a check of signatures that cannot be made here.
func (c *credentials) adapt(source sourcespec.Source) {
	if reason := dropKeylessVerification(source); reason != "" {
		c.unverified = append(c.unverified, reason)
	}
	for _, credential := range source.Credentials() {
		collect := c.collectSecret
		if credential.Kind == sourcespec.ServiceAccountKind {
			collect = c.collectAccount
		}
		switch found := collect(credential.Name); {
		case found:
		case credential.Remove != nil:
			credential.Remove()
		default:
			dropVerification(source)
			c.unverified = append(c.unverified, "its signature needs the Secret "+c.source.namespace+"/"+credential.Name)
		}
	}
	if provider := dropCloudLogin(source); provider != "" {
		c.missing = append(c.missing, "the controller's "+provider+" identity")
		c.unverified = append(c.unverified, "it is fetched without the login of the provider "+provider)
	}
}

// report tells n what its source has to do without.
func (c *credentials) report(n *node) {
	if len(c.missing) > 0 { // another run may yet render them
		n.lacks = append(n.lacks, sourcespec.SecretKind, sourcespec.ServiceAccountKind)
	}
	if len(c.unverified) > 0 {
		n.note(stages.SourceUnverified, n.sourcePointer(), "%s is not checked as in the cluster: %s", c.source, strings.Join(c.unverified, "; "))
	}
}

func (c *credentials) find(kind, name string) *unstructured.Unstructured {
	if object := c.known.data(objectKey{c.source.cluster, kind, c.source.namespace, name}); object != nil {
		return object.Final
	}
	return nil
}

func (c *credentials) noteMissing(kind, name string) {
	c.missing = append(c.missing, fmt.Sprintf("the %s %s/%s", kind, c.source.namespace, name))
}

// collectSecret adds a Secret to the stand-ins if all of it is rendered in the clear, and else notes it as missing.
func (c *credentials) collectSecret(name string) bool {
	secret := c.find(sourcespec.SecretKind, name)
	if secret == nil {
		c.noteMissing(sourcespec.SecretKind, name)
		return false
	}
	data := map[string][]byte{}
	for key, value := range variablesOf(secret, func(string) stages.Variable { return stages.Variable{} }) {
		if value.Unknown || hasVariable(value.Value) {
			c.noteMissing(sourcespec.SecretKind, name)
			return false
		}
		data[key] = []byte(value.Value)
	}
	c.standIns.Secrets[name] = data
	return true
}

// collectAccount is collectSecret for a ServiceAccount and its imagePullSecrets.
func (c *credentials) collectAccount(name string) bool {
	account := c.find(sourcespec.ServiceAccountKind, name)
	if account == nil {
		c.noteMissing(sourcespec.ServiceAccountKind, name)
		return false
	}
	c.standIns.PullSecrets[name] = nil
	references, _ := account.Object["imagePullSecrets"].([]any)
	for _, reference := range references {
		fields, _ := reference.(map[string]any)
		secret, _ := fields["name"].(string)
		if found := c.collectSecret(secret); found {
			c.standIns.PullSecrets[name] = append(c.standIns.PullSecrets[name], secret)
		}
	}
	return true
}

// repositories returns the HelmRepositories in the source's namespace, which may serve a chart's dependencies.
func (c *credentials) repositories() (all []sourcespec.HelmRepository) {
	var keys []objectKey
	for key := range c.known {
		if key == (objectKey{c.source.cluster, sourcev1.HelmRepositoryKind, c.source.namespace, key.name}) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b objectKey) int { return strings.Compare(a.name, b.name) })
	for _, key := range keys {
		repository := sourcespec.HelmRepository{Namespace: key.namespace}
		if err := decodeSpec(c.known[key].Final, &repository.Spec); err == nil {
			c.adapt(sourcespec.Source{HelmRepository: &repository})
			all = append(all, repository)
		}
	}
	return all
}
