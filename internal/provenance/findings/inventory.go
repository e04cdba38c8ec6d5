package findings

import (
	"cmp"
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// bootstrapName is the namespace and the name of the objects that "flux bootstrap" makes.
const bootstrapName = "flux-system"

// inventory is what all runs together put in their clusters.
type inventory struct {
	// makers has, for each object, itself or the object from which a controller makes it.
	makers map[objectKey]*provenance.Object
	// byName has the rendered objects by each name that they have had, and byKind by their kind.
	byName, byKind map[string][]*provenance.Object
	references     []reference
	// isWhole means that the runs start at a cluster's root, so that no other folder adds to them.
	isWhole bool
	// hasUnread means that a run other than a chart's has no objects.
	hasUnread bool
}

func newInventory(runs []*provenance.Run) *inventory {
	all := &inventory{makers: map[objectKey]*provenance.Object{}, byName: map[string][]*provenance.Object{}, byKind: map[string][]*provenance.Object{}}
	for _, run := range runs {
		all.hasUnread = all.hasUnread || (!run.Complete() && !run.IsRelease())
		for _, o := range run.Rendered() {
			all.add(o)
		}
	}
	all.isWhole = len(runs) > 0 && (!runs[0].Spec.Plain || len(all.byKind["FluxInstance"]) > 0)
	return all
}

func (all *inventory) add(o *provenance.Object) {
	key := keyOfObject(o)
	all.makers[key] = o
	for _, made := range madeFrom(o) {
		all.makers[made] = cmp.Or(all.makers[made], o)
	}
	all.byKind[key.kind] = append(all.byKind[key.kind], o)
	for _, then := range o.Timeline() {
		if named := all.byName[then.ID.Name]; len(named) == 0 || named[len(named)-1] != o {
			all.byName[then.ID.Name] = append(named, o)
		}
	}
	all.references = append(all.references, referencesIn(o)...)
}

// madeFrom returns the objects that well-known controllers make from o. An empty namespace stands for any.
func madeFrom(o *provenance.Object) (made []objectKey) {
	own := keyOfObject(o)
	add := func(kind, name string) { made = append(made, objectKey{own.cluster, kind, own.namespace, name}) }
	switch own.kind {
	case "ExternalSecret":
		add("Secret", cmp.Or(textAt(o, "/spec/target/name"), own.name))
	case "ClusterExternalSecret":
		own.namespace = ""
		add("Secret", cmp.Or(textAt(o, "/spec/externalSecretSpec/target/name"), textAt(o, "/spec/externalSecretName"), own.name))
	case "Certificate":
		add("Secret", textAt(o, "/spec/secretName"))
	case "SealedSecret", "OnePasswordItem":
		add("Secret", own.name)
	case "VaultStaticSecret", "VaultDynamicSecret":
		add("Secret", textAt(o, "/spec/destination/name"))
	case "SopsSecret":
		for _, template := range entriesAt(o, "/spec/secretTemplates") {
			add("Secret", textAt(o, template+"/name"))
		}
	case "Bundle":
		own.namespace = ""
		add("ConfigMap", own.name)
		add("Secret", own.name)
	case "ArtifactGenerator":
		for _, artifact := range entriesAt(o, "/spec/artifacts") {
			add("ExternalArtifact", textAt(o, artifact+"/name"))
		}
	case "HelmRelease":
		own.namespace = cmp.Or(textAt(o, "/spec/chart/spec/sourceRef/namespace"), own.namespace)
		add("HelmChart", o.Namespace()+"-"+own.name)
	case "FluxInstance":
		name := cmp.Or(textAt(o, "/spec/sync/name"), own.namespace)
		add("Kustomization", name)
		add(textAt(o, "/spec/sync/kind"), name)
	case "Secret", "ConfigMap":
		if isReplicated(o) {
			own.namespace = ""
			add(own.kind, own.name)
		}
	}
	return made
}

// isReplicated reports whether an object asks a well-known controller for copies in other namespaces.
func isReplicated(o *provenance.Object) bool {
	return slices.ContainsFunc([]string{
		"reflector.v1.k8s.emberstack.com/reflection-auto-enabled", "replicator.v1.mittwald.de/replicate-to",
		"replicator.v1.mittwald.de/replicate-to-matching", "kubed.appscode.com/sync",
	}, func(annotation string) bool {
		_, isSet := o.Identity().Annotations[annotation]
		return isSet
	})
}

// makerOf returns nil if the tree does not provide the object.
func (all *inventory) makerOf(key objectKey) *provenance.Object {
	anywhere := key
	anywhere.namespace = ""
	return cmp.Or(all.makers[key], all.makers[anywhere])
}

// hasKustomizations reports whether the runs are more than a plain folder.
func (a *analysis) hasKustomizations() bool {
	return slices.ContainsFunc(a.runs, (*provenance.Run).IsKustomization)
}

func isApplier(o *provenance.Object) bool {
	return kubeobj.IsFluxKustomization(o.Final) || kubeobj.IsHelmRelease(o.Final)
}
