package policy_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

func policyText(namespace, spec string) string {
	return "{apiVersion: sluice.gitops/v1, kind: ChangePolicy, metadata: {name: review, namespace: '" + namespace + "'}, spec: {" + spec + "}}"
}

func objectsIn(documents ...string) (objects kubeobj.Objects) {
	for _, document := range documents {
		objects = append(objects, policy.ParseManifest("file.yaml", []byte(document)).Drafts...)
	}
	return objects
}

func labelled(name string, labels map[string]string) *api.Kustomization {
	return &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: labels}}
}

func TestWhichIncomingPoliciesHoldAChange(t *testing.T) {
	const (
		all     = "selector: {}, needsApproval: true"
		others  = "selector: {matchLabels: {env: prod}}, needsApproval: true"
		frozen  = "windows: [{type: deny, from: '2026-01-01', until: '2026-12-31', timeZone: UTC}]"
		lenient = "selector: {}, rollbackOnFailure: true"
		appText = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: app, namespace: ns, labels: {env: prod}}}"
	)
	awaits := []api.HoldReason{api.AwaitsPolicy}
	needsApproval := []api.HoldReason{api.NeedsApproval}
	for name, test := range map[string]struct {
		inCluster                 string
		rendered, drafts, ownText []string
		needsObject, changesMore  bool
		want                      []api.HoldReason
	}{
		"a new policy":                           {rendered: []string{policyText("ns", all)}, want: awaits},
		"a new policy for other objects":         {rendered: []string{policyText("ns", others)}},
		"a new policy of another namespace":      {rendered: []string{policyText("other", all)}},
		"a new policy that holds nothing":        {rendered: []string{policyText("ns", lenient)}},
		"a new policy whose window is open":      {rendered: []string{policyText("ns", "selector: {}, "+windows(repeating("allow", "0 9 * * *", "8h", "UTC")))}},
		"a policy that comes to need approval":   {inCluster: lenient, rendered: []string{policyText("ns", all)}, want: needsApproval},
		"a policy that gets a freeze":            {inCluster: lenient, rendered: []string{policyText("ns", "selector: {}, "+frozen)}, want: awaits},
		"a selector that is widened":             {inCluster: others, rendered: []string{policyText("ns", all)}, want: needsApproval},
		"a weaker policy releases nothing yet":   {inCluster: all, rendered: []string{policyText("ns", lenient)}, want: needsApproval},
		"one approval serves both forms":         {inCluster: all, rendered: []string{policyText("ns", all+", rollbackOnFailure: true")}, want: needsApproval},
		"the object gets the label":              {inCluster: others, rendered: []string{appText}, want: needsApproval},
		"a draft gives the object the label":     {inCluster: others, drafts: []string{appText}, want: needsApproval},
		"the label and the policy come together": {rendered: []string{appText, policyText("ns", others)}, want: awaits},
		"a draft with no namespace":              {drafts: []string{policyText("", all)}, want: awaits},
		"a draft for other objects":              {drafts: []string{policyText("", others)}},
		"a patch of a policy for other objects":  {inCluster: others, drafts: []string{policyText("", frozen)}},
		"a draft that is not YAML":               {drafts: []string{"kind: ChangePolicy\nspec: {"}, want: awaits},
		"a field of the wrong type":              {rendered: []string{policyText("ns", "selector: {}, needsApproval: 'yes'")}, want: awaits},
		"a misspelt field":                       {rendered: []string{policyText("ns", "selector: {}, needApproval: true")}, want: awaits},
		"a misspelt field in an edit":            {inCluster: lenient, drafts: []string{policyText("ns", "selector: {}, window: []")}, want: needsApproval},
		"a misspelt field, for other objects":    {rendered: []string{policyText("ns", others+", window: []")}},
		"a kind in the wrong case":               {rendered: []string{strings.Replace(policyText("ns", lenient), "ChangePolicy", "Changepolicy", 1)}, want: awaits},
		"the carrier waits for the object":       {rendered: []string{policyText("ns", all)}, needsObject: true},
		"then an edit can still be approved":     {inCluster: lenient, rendered: []string{policyText("ns", all)}, needsObject: true, want: needsApproval},
		"a policy in the object's own render":    {ownText: []string{policyText("ns", all)}},
		"beside other changes of that render":    {ownText: []string{policyText("ns", all)}, changesMore: true, want: awaits},
		"each brings a policy for the other":     {ownText: []string{policyText("ns", all)}, rendered: []string{policyText("ns", all)}},
		"the object's own is for others":         {ownText: []string{policyText("ns", others)}, rendered: []string{policyText("ns", all)}, want: awaits},
	} {
		t.Run(name, func(t *testing.T) {
			var inCluster []changepolicy.ChangePolicy
			if test.inCluster != "" {
				inCluster = []changepolicy.ChangePolicy{{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "review"}, Spec: specOf(t, test.inCluster)}}
			}
			app := labelled("app", nil)
			incoming := policy.Incoming(inCluster, app, []policy.Carrier{
				{Name: "Kustomization/ns/app", Object: app, Rendered: objectsIn(test.ownText...), ChangesWorkloads: test.changesMore},
				{Name: "Kustomization/ns/root", Object: labelled("root", nil), Rendered: objectsIn(test.rendered...), Drafts: objectsIn(test.drafts...), NeedsObject: test.needsObject},
			})
			var got []api.HoldReason
			for _, hold := range slices.Concat(policy.Select(inCluster, app, nil), incoming).Decide(policy.Render{Digest: "d"}, nil, at(t, "2026-01-05 12:00")).Holds {
				got = append(got, hold.Reason)
			}
			require.Equal(t, test.want, got)
		})
	}
}

func TestWhichFilesARenderWouldRead(t *testing.T) {
	text := policyText("ns", "selector: {}")
	files := map[string]string{
		"base/kustomization.yaml":   "resources: [policy.yaml]",
		"base/policy.yaml":          text,
		"base/unlisted.yaml":        text,
		"broken/kustomization.yaml": "resources: [",
		"broken/policy.yaml":        text,
		"plain/a/kustomization.yml": "resources: [../../base]",
		"plain/config.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
		"plain/policy.md":           text,
		"plain/two.yaml":            "a: b\n---\n" + text,
		"prod/kustomization.yaml":   "resources: [../base]\npatches: [{path: patch.yaml}]\n# - off.yaml",
		"prod/off.yaml":             text,
		"prod/patch.yaml":           text,
		"remote/kustomization.yaml": "resources: ['https://example.com/a.yaml', github.com/a/b]",
		"remote/off.yaml":           text,
		"typo/kustomization.yaml":   "resources: [polcy.yaml]",
		"typo/policy.yaml":          text,
	}
	var tree filetree.Tree
	for _, name := range slices.Sorted(maps.Keys(files)) {
		tree.Files = append(tree.Files, filetree.File{Path: name})
	}
	read := func(file filetree.File) policy.Manifest {
		return policy.ParseManifest(file.Path, []byte(files[file.Path]))
	}
	for dir, want := range map[string][]string{
		"./prod":  {"base/policy.yaml", "prod/patch.yaml"},
		"plain":   {"base/policy.yaml", "plain/two.yaml"},
		"/broken": {"broken/policy.yaml"},
		"missing": nil,
		"remote":  nil,
		"typo":    {"typo/policy.yaml"},
	} {
		spec := &api.KustomizationSpec{}
		spec.Path = dir
		var got []string
		for _, file := range policy.DraftFiles(tree, spec, read) {
			got = append(got, file.Path)
		}
		require.Equal(t, want, got, dir)
	}
}
