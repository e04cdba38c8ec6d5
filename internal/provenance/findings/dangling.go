package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const (
	referenceDangling stages.Code = "reference-dangling"
	decryptionMissing stages.Code = "decryption-missing"
)

// findDanglingReferences reports each name that leads to no object of the tree, and says why.
func (a *analysis) findDanglingReferences(all *inventory) {
	for _, r := range all.references {
		if maker := all.makerOf(r.to); maker != nil {
			a.findMissingKey(r, maker)
			continue
		}
		if a.isProvided(r) || mayBeClusterScoped(all, r) {
			continue
		}
		finding, found := explainRename(all, r)
		if !found && r.purpose != byPod {
			finding, found = a.explainDangling(all, r)
		}
		if found {
			a.addDangling(r, finding)
		}
	}
}

func (a *analysis) addDangling(r reference, finding Finding) {
	finding.Code = referenceDangling
	finding.Title = "a reference leads to nothing"
	finding.Position = r.from.Position(r.pointer)
	finding.Detail = fmt.Sprintf("%s of %s names %s, which the tree does not render%s", r.field(), r.from.Name(), r.shown(), finding.Detail)
	a.add(r.from.Run(), finding)
}

// shown masks a name that a secret variable has made.
func (r reference) shown() string { return r.from.Redact(r.to.String()) }

// isProvided reports whether bootstrap makes the object, or whether the user has named a folder for it.
func (a *analysis) isProvided(r reference) bool {
	isBootstrap := r.to.namespace == bootstrapName && r.to.name == bootstrapName
	return isBootstrap || slices.Contains(a.Provided, r.to.String()) || slices.ContainsFunc(a.runs, func(run *provenance.Run) bool { return run.Complete() && run.Source == r.to.String() })
}

// mayBeClusterScoped is true of a custom resource that is named with no namespace. Kustomize gives one to any kind that it does not know.
func mayBeClusterScoped(all *inventory, r reference) bool {
	return r.to.namespace == "" && similarKinds(r.to.kind) == nil &&
		slices.ContainsFunc(all.byName[r.to.name], func(o *provenance.Object) bool { return o.Final.GetKind() == r.to.kind })
}

// explainRename finds an object that had the name, until a generator's hash, a prefix or a suffix changed it.
func explainRename(all *inventory, r reference) (finding Finding, found bool) {
	for _, o := range all.byName[r.to.name] {
		key := keyOfObject(o)
		isSameBuild := o.Run() == r.from.Run()
		isNear := isSameBuild || (key.namespace == r.to.namespace && key.cluster == r.to.cluster)
		if key.kind != r.to.kind || key.name == r.to.name || !isNear {
			continue
		}
		step := o.Run().Step(o.SetBy("/metadata/name"))
		for index, effect := range o.Effects() {
			if slices.ContainsFunc(effect.Changes, func(change jsondoc.Change) bool { return change.Field == "/metadata/name" }) {
				step = o.Run().Step(index)
			}
		}
		finding = Finding{Severity: stages.Warning, quotes: o, Detail: fmt.Sprintf(": %s makes it %s", provenance.DescribeStep(step), o.Name())}
		stable := "write the final name"
		if step.Kind == stages.StepHash {
			stable = "set disableNameSuffixHash in the generator's options"
		}
		switch {
		case key.namespace != r.to.namespace:
			finding.Detail += ", and kustomize rewrites a reference only within one namespace"
			finding.Fix = fmt.Sprintf("give it the namespace %s, in %s", r.to.namespace, o.File())
		case isSameBuild && r.purpose != byPod:
			finding.Detail += ", and kustomize does not know that this field is a reference"
			finding.Fix = "add a nameReference for the field under configurations, or " + stable
		default:
			finding.Detail += ", in a build that does not have the reference"
			finding.Fix = "build the two together, or " + stable
		}
		return finding, true
	}
	return finding, false
}

// explainDangling stays quiet where people or controllers commonly make the object outside the tree.
func (a *analysis) explainDangling(all *inventory, r reference) (finding Finding, found bool) {
	finding, isNear := explainNearMiss(all, r)
	isSecret := r.to.kind == "Secret"
	mayBeAbsent := r.optional || isSecret || all.hasUnread
	isUnexplained := !isNear && mayBeAbsent
	if isUnexplained || a.mayBeChartOutput(all, r) {
		return finding, false
	}
	file, isBuilt := a.unloadedFileWith(r)
	switch {
	case file != "" && !isBuilt && !all.isWhole:
		return finding, false // another folder may bring it
	case file != "" && !isNear:
		finding = Finding{Severity: stages.Warning, Detail: ". It stands in " + file + ", which nothing loads", Fix: "list that file in a kustomization.yaml of this cluster"}
	case !isNear:
		finding = Finding{Severity: a.severityOfAbsent(all, r), Fix: "correct the name, or add the object"}
	}
	isOfSameRun := finding.quotes != nil && finding.quotes.Run() == r.from.Run()
	mayBeCopied := isSecret && (r.purpose == asCredential || !isOfSameRun)
	if all.hasUnread {
		finding.Detail += ". A part of the tree that was not rendered may have it"
	}
	if r.optional || mayBeCopied || all.hasUnread {
		finding.Severity = stages.Note
	}
	return finding, finding.Severity != ""
}

// mayBeChartOutput reports whether a health check may be for an object of a chart that was not rendered.
func (a *analysis) mayBeChartOutput(all *inventory, r reference) bool {
	if r.purpose != asHealthCheck || r.to.kind == "HelmRelease" || r.to.kind == "Kustomization" {
		return false
	}
	return slices.ContainsFunc(all.byKind["HelmRelease"], func(release *provenance.Object) bool {
		isInNamespace := r.to.namespace == cmp.Or(textAt(release, "/spec/targetNamespace"), release.Namespace())
		isLikely := isInNamespace || r.to.kind == "CustomResourceDefinition" || strings.Contains(r.to.name, release.Final.GetName())
		return isLikely && !a.isRendered(release)
	})
}

// severityOfAbsent is for an object that no file of the repository has. It is empty if that is no reason for a finding.
func (a *analysis) severityOfAbsent(all *inventory, r reference) stages.Severity {
	isFluxKind := r.to.kind == "Kustomization" || r.to.kind == "HelmRelease" || r.purpose == asSource || r.to.kind == "Provider"
	isOwnNamespace := r.to.namespace == r.from.Namespace()
	switch {
	case isFluxKind && all.isWhole:
		return stages.Warning
	case r.purpose == asDependency && isOwnNamespace && a.hasKustomizations():
		return stages.Warning
	case r.purpose == asSource && r.from.Final.GetKind() == "Kustomization":
		return "" // the preview has noted that the checkout stands in for it
	case r.purpose == asData && a.isRendered(r.from):
		return "" // and that the chart is rendered without it
	case !a.hasKustomizations():
		return ""
	}
	return stages.Note
}

// similarKinds are those that people take for one another.
func similarKinds(kind string) []string {
	for _, kinds := range [][]string{
		{"Kustomization", "HelmRelease"}, {"ConfigMap", "Secret"}, {"Deployment", "StatefulSet", "DaemonSet"},
		{"GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Bucket"},
	} {
		if slices.Contains(kinds, kind) {
			return kinds
		}
	}
	return nil
}

// explainNearMiss looks for an object that differs from the reference in its namespace, its kind or its spelling.
func explainNearMiss(all *inventory, r reference) (finding Finding, found bool) {
	finding.Severity = stages.Warning
	named := slices.DeleteFunc(slices.Clone(all.byName[r.to.name]), func(o *provenance.Object) bool {
		return o.Final.GetName() != r.to.name || clusterOf(o.Run()) != r.to.cluster
	})
	if i := slices.IndexFunc(named, func(o *provenance.Object) bool { return o.Final.GetKind() == r.to.kind }); i >= 0 {
		finding.quotes = named[i]
		finding.Detail = ". It has " + named[i].Name()
		finding.Fix = fmt.Sprintf("set %s.namespace to %s", r.field(), named[i].Namespace())
		if !r.takesNamespace() {
			finding.Detail += ", and this field is read only in its object's own namespace"
			finding.Fix = "put the two in one namespace"
		}
		return finding, true
	}
	for _, o := range named {
		if slices.Contains(similarKinds(r.to.kind), o.Final.GetKind()) && (o.Namespace() == r.to.namespace || r.purpose == asDependency) {
			finding.quotes = o
			finding.Detail = fmt.Sprintf(". It has %s, which %s renders", o.Name(), o.Run().Label())
			finding.Fix = "set kind to " + o.Final.GetKind()
			if r.purpose == asDependency {
				finding.Fix = "depend on an object of the same kind; a Kustomization with wait: true is Ready once its HelmReleases are"
			}
			// A Secret is often made by hand, beside a ConfigMap of the same name.
			return finding, r.to.kind != "Secret"
		}
	}
	for _, o := range all.byKind[r.to.kind] {
		if key := keyOfObject(o); key.cluster == r.to.cluster && key.namespace == r.to.namespace && o != r.from && spelling.Near(key.name, r.to.name) {
			finding.quotes = o
			finding.Detail = ". The nearest is " + o.Name()
			finding.Fix = "correct the name"
			if r.to.kind == "Secret" {
				finding.Severity = stages.Note
			}
			return finding, true
		}
	}
	return Finding{}, false
}

// findMissingKey reports an entry of valuesFrom whose object lacks the key. With a run of the chart, that run fails for it.
func (a *analysis) findMissingKey(r reference, holder *provenance.Object) {
	if !strings.HasPrefix(r.pointer, "/spec/valuesFrom/") || holder.Final.GetKind() != r.to.kind || provenance.ReleaseOf(a.runs, r.from) != nil {
		return
	}
	var keys []string
	for _, field := range []string{"data", "stringData", "binaryData"} {
		data, _ := holder.Final.Object[field].(map[string]any)
		keys = append(keys, slices.Sorted(maps.Keys(data))...)
	}
	key := cmp.Or(textAt(r.from, r.pointer+"/valuesKey"), "values.yaml")
	if len(keys) > 0 && !slices.Contains(keys, key) && !hasVariable(key) && !holder.IsLeftAlone() {
		a.add(r.from.Run(), Finding{
			Code: referenceDangling, Severity: stages.Warning, Position: r.from.Position(r.pointer), Title: "a reference leads to nothing", quotes: holder,
			Detail: fmt.Sprintf("%s has no key %s; it has %s", holder.Name(), key, show.List(keys)), Fix: "set valuesKey to the key that you mean",
		})
	}
}

// findMissingDecryption reports an encrypted object whose Kustomization does not decrypt.
func (a *analysis) findMissingDecryption(o *provenance.Object) {
	run := o.Run()
	isOwnFormat := o.Final.GetKind() == "SopsSecret" // its operator decrypts it
	if !run.IsKustomization() || run.Spec.Kustomization.Decryption != nil || isOwnFormat || textAt(o, "/sops/mac") == "" {
		return
	}
	finding := Finding{
		Code: decryptionMissing, Severity: stages.Warning, Position: o.Position(""), Title: "an encrypted object is not decrypted",
		Detail: fmt.Sprintf("%s is encrypted with SOPS, and %s has no spec.decryption, so the cluster cannot apply it", o.Name(), run.Name),
		Fix:    "add spec.decryption to " + stages.Where(run.Spec.Origins[""].At, run.Name),
	}
	if run.Parent != nil && run.Parent.Spec.Kustomization.Decryption != nil {
		finding.Fix += "; a child does not get its parent's"
	}
	a.add(run, finding)
}
