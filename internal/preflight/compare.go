package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/preview/dryrun"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

// maxNamed bounds the fields or objects that one item names.
const maxNamed = 5

func (c *checker) compareKustomization(ctx context.Context, o *owner, k *api.Kustomization, run *provenance.Run) error {
	if k.Status.Inventory != nil {
		c.locked(func() {
			c.inventories = append(c.inventories, inventory{o, run, k.Spec.Prune, k.Status.Inventory.Entries})
		})
	}
	items, err := c.compare(ctx, o, run, k.Spec.Ignore)
	if failsUnderFlux(k) && slices.ContainsFunc(items, func(item Item) bool { return item.Level == Change }) {
		c.add(Item{Level: Note, Object: o.Ref.String(), Message: "it fails under Flux, with " + controller.Ready(k).Reason +
			", so its changes may not happen: they were tried with your rights, and not with its ServiceAccount's"})
	}
	for _, item := range items {
		switch {
		case item.Level != Blocker:
			c.add(item)
		case k.Spec.Force:
			item.Level = Change
			item.Message = "spec.force may have it deleted and created again: " + item.Message
			c.add(item)
		default:
			c.addFailure(o.Ref, o.Object, "the API server refuses "+item.Object+": "+item.Message, "")
		}
	}
	return err
}

// compareRelease lists an upgrade's changes. A release that is in sync is adopted as it is, whatever its chart renders now.
func (c *checker) compareRelease(ctx context.Context, o *owner, run *provenance.Run, forecast helmspec.Forecast) error {
	items, err := c.compare(ctx, o, run, nil)
	if !forecast.Due {
		c.addLatent(o, items)
		return err
	}
	action := "installed"
	if forecast.Upgrade {
		action = "upgraded"
	}
	c.add(Item{Level: Change, Object: o.Ref.String(), Owner: o.Ref.String(), Message: "it would be " + action + ": Helm has no deployed release with this chart and these values"})
	for _, item := range items {
		if item.Level == Blocker {
			item.Level = Change
			item.Message = "the API server refuses its dry run: " + item.Message
		}
		c.add(item)
	}
	var dropped []kustomizev1.ResourceRef
	for _, id := range slices.Concat(forecast.Upgraded, forecast.Uninstalled) {
		dropped = append(dropped, kustomizev1.ResourceRef{ID: id})
	}
	c.locked(func() { c.inventories = append(c.inventories, inventory{o, run, true, dropped}) })
	return err
}

// addLatent reports in one note what the next upgrade of a release would change.
func (c *checker) addLatent(o *owner, items []Item) {
	var objects []string
	for _, item := range items {
		if item.Level == Unchecked {
			c.add(item)
		} else {
			objects = append(objects, item.Object)
		}
	}
	if len(objects) > 0 {
		c.add(Item{Level: Note, Object: o.Ref.String(), Message: "it is adopted with no upgrade, but its render differs from the cluster in " + some(objects) +
			". That may be drift, or a random value"})
	}
}

// compare returns an item for each object that an apply would write. The level is Blocker for one that is refused.
func (c *checker) compare(ctx context.Context, o *owner, run *provenance.Run, ignore []kustomizev1.IgnoreRule) (items []Item, err error) {
	here := o.target.Local
	for _, rendered := range run.Rendered() {
		c.locked(func() { c.rendered[renderedKey(o, idOf(rendered))] = true })
		if rendered.IsHook() || rendered.IsChartCRD() || c.installation(here).Replaces(rendered.Final) {
			continue
		}
		item := Item{Level: Change, Object: nameOf(rendered), Owner: o.Ref.String()}
		trial, err := dryrun.Try(ctx, o.target.Client, rendered)
		if err != nil && !apierrors.IsForbidden(err) { // one error stands for a cluster that does not answer
			return append(items, Item{Level: Unchecked, Object: o.Ref.String(), Message: "it was not compared: " + run.RedactNames(err.Error())}), ctx.Err()
		}
		if err != nil {
			item.Level = Unchecked
			item.Message = "you may not read it"
			items = append(items, item)
			continue
		}
		c.count(trial)
		item.Message = describeTrial(rendered, trial, ignore, c.overriddenManagers(rendered, trial.Live))
		if trial.Refusal != "" {
			item.Level = Blocker
		}
		if item.Message != "" {
			items = append(items, item)
		}
	}
	return items, nil
}

func (c *checker) count(trial dryrun.Trial) {
	c.locked(func() {
		c.counts.Objects++
		if trial.Estimated {
			c.counts.Estimated++
		}
	})
}

// describeTrial returns "" for an object that the move leaves alone. It names fields and no values, which may be secret.
func describeTrial(rendered *provenance.Object, trial dryrun.Trial, ignore []kustomizev1.IgnoreRule, overridden []string) string {
	switch {
	case dryrun.IsSkipped(rendered, trial.Live):
		return ""
	case trial.Refusal != "":
		return trial.Refusal
	case trial.Live == nil:
		return "it would be created"
	}
	fields := slices.DeleteFunc(trial.Fields, func(field string) bool { return isIgnored(rendered.Final, field, ignore) })
	var writes []string
	if len(fields) > 0 {
		for i, field := range fields {
			fields[i] = maskKeys(field, rendered.Redact)
		}
		writes = append(writes, "at "+some(fields))
	}
	if len(overridden) > 0 {
		writes = append(writes, "to undo the edits of "+some(overridden))
	}
	if len(writes) == 0 {
		return ""
	}
	return "it would be written, " + strings.Join(writes, ", and ")
}

// maskKeys masks the whole of each key that holds a secret. The rest of a well-known key would give a short one away.
func maskKeys(pointer string, mask func(string) string) (masked string) {
	for _, key := range jsondoc.SplitPointer(pointer) {
		if mask(key) != key {
			key = redact.Mask
		}
		masked = jsondoc.JoinPointer(masked, key)
	}
	return masked
}

// overriddenManagers returns the field managers whose fields a Kustomization's apply takes over, and removes if they
// are not rendered. A dry run does not show that.
func (c *checker) overriddenManagers(rendered *provenance.Object, live *unstructured.Unstructured) (managers []string) {
	if live == nil || rendered.Run().IsRelease() || kubeobj.SSAMerge.IsOn(rendered.Final) || kubeobj.SSAMerge.IsOn(live) {
		return nil
	}
	prefixes := slices.Concat([]string{"kubectl", "before-first-apply"}, c.settings.Flags[overrideManagerFlag])
	for _, entry := range live.GetManagedFields() {
		isOverridden := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry.Manager, prefix) })
		if isOverridden && entry.Subresource == "" {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func isIgnored(object *unstructured.Unstructured, field string, rules []kustomizev1.IgnoreRule) bool {
	return slices.ContainsFunc(rules, func(rule kustomizev1.IgnoreRule) bool {
		target, err := jsondiff.NewSelectorRegex(selector.From(rule.Target))
		covers := slices.ContainsFunc(rule.Paths, func(path string) bool { return strings.HasPrefix(field+"/", path+"/") })
		return covers && err == nil && target.MatchUnstructured(object)
	})
}

func idOf(rendered *provenance.Object) object.ObjMetadata {
	id := object.UnstructuredToObjMetadata(rendered.Final)
	id.Namespace = rendered.Namespace()
	return id
}

// nameOf has the release's namespace for an object of a chart that names none.
func nameOf(rendered *provenance.Object) string {
	identity := rendered.Identity()
	identity.ID.Namespace = rendered.Namespace()
	return rendered.Run().RedactNames(identity.String())
}

// some lists the first few of names.
func some(names []string) string {
	listed := strings.Join(names[:min(len(names), maxNamed)], ", ")
	if more := len(names) - maxNamed; more > 0 {
		listed += fmt.Sprintf(" and %d more", more)
	}
	return listed
}
