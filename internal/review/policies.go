package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// policyWaits names the owners whose differences a ChangePolicy would hold. It goes by the policies and labels of both
// revisions, since a policy outlasts the commit that drops it or a label.
func policyWaits(differences []diff.Difference, runs []*provenance.Run) (sentences []string) {
	var policies []*changepolicy.ChangePolicy
	owners := map[string][]metav1.Object{}
	for _, run := range runs {
		for _, o := range run.Rendered() {
			if o.Final.GetKind() != changepolicy.Kind {
				continue
			}
			if written, isPolicy := policy.Typed(o.Final).(*changepolicy.ChangePolicy); isPolicy {
				written.Namespace = o.Namespace()
				policies = append(policies, written)
			}
		}
	}
	if len(policies) == 0 {
		return nil
	}
	for _, run := range runs {
		for _, o := range run.Rendered() {
			if typed := policy.Typed(o.Final); typed != nil {
				typed.SetNamespace(o.Namespace())
				name := kubeobj.ObjectName(o.Final.GetKind(), o.Namespace(), typed.GetName())
				owners[name] = append(owners[name], typed)
			}
		}
	}
	for _, name := range changedOwners(differences) {
		for _, written := range policies {
			picks := func(owner metav1.Object) bool {
				return owner.GetNamespace() == written.Namespace && policy.Picks(written.Spec, owner)
			}
			if waitsFor := policy.WaitsFor(written.Spec); waitsFor != "" && slices.ContainsFunc(owners[name], picks) {
				sentences = union(sentences, []string{fmt.Sprintf("under the ChangePolicy %s, a change to the objects of %s waits for %s", written.Name, name, waitsFor)})
			}
		}
	}
	return sentences
}

// changedOwners names those that would apply the differences, and the HelmReleases and Fleets whose own change may lead to more.
func changedOwners(differences []diff.Difference) (names []string) {
	for _, difference := range differences {
		o := cmp.Or(difference.Is, difference.Was)
		names = append(names, ownerOf(o.Run()), ownerOf(cmp.Or(difference.Was, o).Run()))
		if kubeobj.IsHelmRelease(o.Final) || o.Final.GetKind() == fleet.Kind {
			names = append(names, kubeobj.ObjectName(o.Final.GetKind(), o.Namespace(), o.Final.GetName()))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func ownerOf(run *provenance.Run) string {
	if member := run.Spec.Kustomization.Member; member != nil {
		namespace, _, _ := strings.Cut(run.Name, "/")
		return kubeobj.ObjectName(fleet.Kind, namespace, member.Fleet)
	}
	return run.OwnerKind() + "/" + run.Name
}
