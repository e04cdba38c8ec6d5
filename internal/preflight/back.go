package preflight

import (
	"encoding/json"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// CheckBack says what Flux would ignore, undo or fail on if it took over from Sluice.
func CheckBack(cluster *Cluster) Report {
	report := Report{Flags: []string{}, Steps: backSteps(cluster)}
	report.Counts = Counts{Sources: len(cluster.Sources), Kustomizations: len(cluster.Kustomizations), HelmReleases: len(cluster.Releases)}
	var items []Item
	for _, k := range cluster.Kustomizations {
		if k.Spec.Member == nil { // its Fleet has the item
			items = append(items, checkOwnerBack(controller.ApplierOf(&k), fieldsBeyond[kustomizev1.KustomizationSpec](k.Spec), k.Status.Rollback)...)
		}
	}
	for _, release := range cluster.Releases {
		items = append(items, checkOwnerBack(controller.ApplierOf(&release), fieldsBeyond[helmv2.HelmReleaseSpec](release.Spec), release.Status.Rollback)...)
	}
	for _, fleet := range cluster.Fleets {
		items = append(items, Item{Level: Blocker, Object: kubeobj.NameOf(&fleet), Message: "Flux has no Fleets: it would apply each commit to all of the Fleet's clusters at once, and to none that has an agent",
			Fix: "replace it with a Kustomization for each cluster"})
	}
	for _, policy := range cluster.ChangePolicies {
		items = append(items, Item{Level: Blocker, Object: kubeobj.NameOf(&policy), Message: "Flux has no ChangePolicies: it would apply every change at once, also those that are held now",
			Fix: "approve or revert what it holds, and then delete it"})
	}
	keepsSources := slices.ContainsFunc(cluster.Sluice, func(serve Controller) bool { return serve.flag("flux-sources") == "true" })
	for _, view := range cluster.Sources {
		if view.Suspended && view.GetArtifact() != nil && !isRegistry(view) && !keepsSources {
			items = append(items, Item{Level: Blocker, Object: view.String(), Message: "it is suspended, so source-controller would make no artifact for it, and all that uses it would fail",
				Fix: "it has the revision " + view.GetArtifact().Revision + ". Pin that in spec.ref.commit, spec.ref.digest or the version, wait until the pin is applied, and resume it"})
		}
	}
	for _, serve := range cluster.Sluice {
		if serve.flag("plugins") != "" {
			items = append(items, Item{Level: Blocker, Object: serve.String(), Message: "it runs plug-ins, and Flux would apply every object without their edits and checks",
				Fix: "put their edits in the repository, and remove --plugins"})
		}
	}
	if len(cluster.Sluice) == 0 {
		items = append(items, Item{Level: Unchecked, Object: "sluice serve", Message: "no Deployment runs it, so its plug-ins were not looked for"})
	}
	report.Items = sortItems(items)
	return report
}

func checkOwnerBack(self controller.Applier, ownFields []string, rollback *api.Rollback) (items []Item) {
	name := self.Ref.String()
	if len(ownFields) > 0 {
		items = append(items, Item{Level: Blocker, Object: name, Message: "it has fields that only Sluice knows: " + some(ownFields), Fix: "remove them from the repository, and let Sluice apply that commit"})
	}
	if rollback != nil {
		items = append(items, Item{Level: Blocker, Object: name, Message: "it is rolled back to the run " + rollback.Run + ", and Flux would apply the newest commit again",
			Fix: "revert the commit, or end the rollback with: " + command("sluice", "rollback", self.Ref.Argument(), "--release")})
	}
	deletions := *self.Deletions
	for _, group := range deletions.In() {
		item := Item{Level: Blocker, Object: name, Message: "Sluice has yet to delete or hand over " + some(group.Objects), Fix: "wait for that, and run preflight again"}
		if group.State.NeedsApproval() {
			item.Message = "Flux would leave these with no owner, since their deletion is held: " + some(group.Objects)
			item.Fix = "put them back in the repository. To delete them, first read why they are held: " + command("sluice", "approve", self.Ref.Argument(), "--dry-run")
		}
		items = append(items, item)
	}
	return items
}

// fieldsBeyond names the fields of a spec that Flux's type for it lacks.
func fieldsBeyond[FluxSpec any](spec any) (fields []string) {
	// The spec was read from JSON, so it goes back there with no error.
	own, _ := json.Marshal(spec)
	var narrowed FluxSpec
	_ = json.Unmarshal(own, &narrowed)
	kept, _ := json.Marshal(narrowed)
	before, _ := jsondoc.Document(own)
	after, _ := jsondoc.Document(kept)
	for _, change := range jsondoc.Diff(before, after) {
		if change.Op == jsondoc.Remove {
			fields = append(fields, jsondoc.FieldName("/spec"+change.Field))
		}
	}
	return fields
}

func backSteps(cluster *Cluster) []Step {
	stop := Step{Text: "Stop Sluice. Keep its volume, which has the history."}
	for _, serve := range cluster.Sluice {
		stop.Commands = append(stop.Commands, scale(serve, 0))
	}
	for _, serve := range cluster.Sluice {
		stop.Commands = append(stop.Commands, kubectl(serve.Namespace, "wait", "pod", "-l", serve.Selector, "--for=delete", "--timeout=5m"))
		if serve.Owner != "" {
			stop.Text = "Remove Sluice's Deployments from the repository, or Flux starts them again. Then stop Sluice. Keep its volume, which has the history."
		}
	}
	start := Step{Text: "Start Flux's controllers, source-controller first."}
	for _, role := range []string{sourceRole, kustomizeRole, helmRole} {
		for _, controller := range cluster.withRole(role) {
			if controller.Replicas == 0 {
				start.Commands = append(start.Commands, scale(controller, 1))
			}
		}
	}
	steps := []Step{stop}
	switch {
	case len(cluster.withRole(kustomizeRole)) == 0:
		steps = append(steps, Step{Text: "Install Flux 2.9 again, with the tenancy flags that serve has now. If its files were in the repository, restore them first.", Commands: []string{"flux install"}})
	case len(start.Commands) > 0:
		steps = append(steps, start)
	}
	for _, instance := range cluster.Operators {
		steps = append(steps, switchOperator(instance, "enabled", "Let Flux Operator manage the controllers again."))
	}
	return steps
}
