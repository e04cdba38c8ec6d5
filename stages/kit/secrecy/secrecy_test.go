package secrecy_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/secrecy"
)

// cluster has the YAML of each object by its name, without apiVersion and kind.
type cluster struct {
	client.Reader
	objects map[string]string
}

func (c cluster) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	text, found := c.objects[key.Name]
	if !found {
		return apierrors.NewForbidden(schema.GroupResource{}, key.Name, nil)
	}
	kind := into.GetObjectKind().GroupVersionKind()
	return yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", kind.GroupVersion(), kind.Kind, text), into)
}

func ownedBy(group, name string) string {
	return fmt.Sprintf("metadata: {name: a, namespace: team, labels: {%s.toolkit.fluxcd.io/namespace: team, %[1]s.toolkit.fluxcd.io/name: %s}}", group, name)
}

func TestMayHoldSecrets(t *testing.T) {
	const (
		decrypts  = "spec: {decryption: {provider: sops}}"
		inventory = "inventory: {entries: [{id: team_a__ConfigMap, v: v1}]}"
		cleared   = decrypts + ", status: {masking: {complete: true}, " + inventory + "}"
		fromMap   = "spec: {postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}}"
	)
	holder := "status: {masking: {complete: true, holders: ['" + api.NameDigest("ConfigMap/team/a") + "']}, " + inventory + "}"
	for name, test := range map[string]struct {
		app, settings, group string
		want                 bool
	}{
		"the owner has no secret inputs":      {app: "spec: {}"},
		"the owner may not be read":           {want: true},
		"the owner decrypts":                  {app: decrypts, want: true},
		"the owner reads a Secret":            {app: "spec: {postBuild: {substituteFrom: [{kind: Secret, name: b}]}}", want: true},
		"the owner renders a Secret":          {app: "status: {inventory: {entries: [{id: team_b__Secret, v: v1}]}}", want: true},
		"the owner has yet to apply its spec": {app: "metadata: {generation: 2}, status: {observedGeneration: 1}", want: true},
		"the owner is a HelmRelease":          {app: "spec: {}", group: "helm", want: true},
		"a plain ConfigMap has its variables": {app: fromMap, settings: ownedBy("kustomize", "app")},
		"a decrypted one has":                 {app: fromMap, settings: ownedBy("kustomize", "parent"), want: true},
		"a parent decrypts, and hands down":   {app: ownedBy("kustomize", "parent") + ", spec: {postBuild: {substitute: {a: b}}}", want: true},
		"a parent decrypts, and does not":     {app: ownedBy("kustomize", "parent")},
		"the status clears the object":        {app: cleared},
		"the status lists the object":         {app: holder, want: true},
		"the object has left the inventory":   {app: "status: {masking: {complete: true}}", want: true},
		"Flux has written the status since":   {app: cleared + `, metadata: {managedFields: [{fieldsV1: {"f:status": {"f:conditions": {}}}}]}`, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			objects := map[string]string{"parent": decrypts, "app": test.app, "settings": test.settings}
			maps.DeleteFunc(objects, func(_, text string) bool { return text == "" })
			object := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: v1, kind: ConfigMap, "+ownedBy(cmp.Or(test.group, "kustomize"), "app")+"}"), object))
			mayHold, err := secrecy.NewJudge(cluster{objects: objects}).MayHoldSecrets(t.Context(), object)
			require.NoError(t, err)
			require.Equal(t, test.want, mayHold)
		})
	}
}
