package findings

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// objectKey is how one object names another. It has no group, since few references give one.
type objectKey struct{ cluster, kind, namespace, name string }

func keyOfObject(o *provenance.Object) objectKey {
	return objectKey{clusterOf(o.Run()), o.Final.GetKind(), o.Namespace(), o.Final.GetName()}
}

func (k objectKey) String() string { return kubeobj.ObjectName(k.kind, k.namespace, k.name) }

// purpose is what an object is named for.
type purpose int

const (
	asDependency purpose = iota
	asSource
	asHealthCheck
	// asData is for valuesFrom and substituteFrom.
	asData
	asCredential
	byPod
)

// reference is a field that names another object.
type reference struct {
	from    *provenance.Object
	pointer string
	to      objectKey
	purpose purpose
	// optional is set if the object may be absent.
	optional bool
}

func (r reference) field() string { return jsondoc.FieldName(r.pointer) }

// takesNamespace reports whether the reference can name an object of another namespace.
func (r reference) takesNamespace() bool { return r.purpose <= asHealthCheck }

// referencesIn leaves out the references that a variable or a later namespace may still change.
func referencesIn(o *provenance.Object) []reference {
	if o.Namespace() == "" {
		return nil
	}
	found := &referenceList{from: o}
	if strings.HasSuffix(o.Final.GroupVersionKind().Group, ".fluxcd.io") {
		found.addFluxFields()
	} else if o.Final.GroupVersionKind().GroupKind() == fleet.GroupVersion().WithKind(fleet.Kind).GroupKind() {
		found.addEach("/spec/dependsOn", asDependency, fleet.Kind)
	} else if pod := kubeobj.PodSpecOf(o.Final); pod != "" {
		found.addPodFields(pod)
	}
	return slices.DeleteFunc(found.all, func(r reference) bool { return r.to.name == "" || r.to.kind == "" || hasVariable(r.to.String()) })
}

type referenceList struct {
	from *provenance.Object
	all  []reference
}

// add takes a map with a name, and perhaps a kind and a namespace. Kind is the default.
func (l *referenceList) add(pointer string, why purpose, kind string) {
	l.addNamed(pointer, "name", why, cmp.Or(textAt(l.from, pointer+"/kind"), kind))
}

func (l *referenceList) addNamed(pointer, nameKey string, why purpose, kind string) {
	r := reference{from: l.from, pointer: pointer, to: keyOfObject(l.from), purpose: why, optional: isTrueAt(l.from, pointer+"/optional")}
	r.to.kind = kind
	r.to.name = textAt(l.from, pointer+"/"+nameKey)
	if written := textAt(l.from, pointer+"/namespace"); why == asHealthCheck {
		r.to.namespace = written // Flux supplies none
	} else if r.takesNamespace() {
		r.to.namespace = cmp.Or(written, r.to.namespace)
	}
	l.all = append(l.all, r)
}

func (l *referenceList) addEach(list string, why purpose, kind string) {
	for _, entry := range entriesAt(l.from, list) {
		l.add(entry, why, kind)
	}
}

func (l *referenceList) addFluxFields() {
	l.addEach("/spec/dependsOn", asDependency, l.from.Final.GetKind())
	for _, pointer := range []string{"/spec/sourceRef", "/spec/chartRef", "/spec/chart/spec/sourceRef"} {
		l.add(pointer, asSource, "")
	}
	l.addEach("/spec/sources", asSource, "")
	l.add("/spec/imageRepositoryRef", asSource, "ImageRepository")
	l.add("/spec/providerRef", asCredential, "Provider")
	l.addEach("/spec/valuesFrom", asData, "")
	l.addEach("/spec/postBuild/substituteFrom", asData, "")
	for _, pointer := range []string{"secretRef", "certSecretRef", "proxySecretRef", "verify/secretRef", "decryption/secretRef", "kubeConfig/secretRef"} {
		l.add("/spec/"+pointer, asCredential, "Secret")
	}
	if _, isRemote := jsondoc.ValueAt(l.from.Final.Object, "/spec/kubeConfig"); !isRemote {
		l.addEach("/spec/healthChecks", asHealthCheck, "")
	}
}

func (l *referenceList) addPodFields(pod string) {
	for _, container := range slices.Concat(entriesAt(l.from, pod+"/initContainers"), entriesAt(l.from, pod+"/containers")) {
		for _, entry := range entriesAt(l.from, container+"/envFrom") {
			l.add(entry+"/configMapRef", byPod, "ConfigMap")
			l.add(entry+"/secretRef", byPod, "Secret")
		}
		for _, entry := range entriesAt(l.from, container+"/env") {
			l.add(entry+"/valueFrom/configMapKeyRef", byPod, "ConfigMap")
			l.add(entry+"/valueFrom/secretKeyRef", byPod, "Secret")
		}
	}
	for _, volume := range entriesAt(l.from, pod+"/volumes") {
		l.add(volume+"/configMap", byPod, "ConfigMap")
		l.addNamed(volume+"/secret", "secretName", byPod, "Secret")
		l.addNamed(volume+"/persistentVolumeClaim", "claimName", byPod, "PersistentVolumeClaim")
	}
	l.addEach(pod+"/imagePullSecrets", byPod, "Secret")
	l.addNamed(pod, "serviceAccountName", byPod, "ServiceAccount")
}
