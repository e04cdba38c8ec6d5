package sourcespec

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is an object of a kind that a sourceRef or a chartRef can name.
type Object interface {
	metav1.Object
	runtime.Object
	GetArtifact() *meta.Artifact
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
	GetRequeueAfter() time.Duration
}

// Kind declares one kind of source. Each has a file of its own in this package.
type Kind struct {
	Name string
	// New returns an empty object.
	New func() Object
	// External marks a kind that only other controllers fetch.
	External bool
	// FailureReason is the reason of the Ready condition if fetch fails and gives none.
	FailureReason string
	// File is the name under which an artifact is served, with %s for its hash.
	File string

	// view reports false for an object of another kind.
	view func(Object) (View, bool)
	// credentials returns nothing for a source of another kind.
	credentials func(Source) []Credential
}

// Kinds returns the table of source kinds.
func Kinds() []Kind {
	return []Kind{gitKind(), ociKind(), bucketKind(), externalKind(), helmRepositoryKind(), helmChartKind()}
}

// KindNamed looks a kind up in the table.
func KindNamed(name string) (Kind, bool) {
	for _, kind := range Kinds() {
		if kind.Name == name {
			return kind, true
		}
	}
	return Kind{}, false
}

// View lets a controller treat the objects of all kinds alike.
type View struct {
	Object
	Kind      Kind
	Suspended bool
	// Upstream is equal for two sources that get the same revisions. It is empty for a kind that cannot tell.
	Upstream string
	// Input is what the fetch stage is asked for.
	Input Source
	// Status is zero for an external kind, whose status Sluice never writes.
	Status Status

	// These are nil where the kind has nothing of its own.
	pin             func(*meta.Artifact) (Source, bool)
	describe        func(StoredArtifact) (reason, message string)
	describeFetched func(StoredArtifact) string
}

// Status points into an object's status.
type Status struct {
	Artifact           **meta.Artifact
	ObservedGeneration *int64
	HandledRequest     *string
	// Observe records that the artifact in the status is that of the present spec.
	Observe func(details SourceDetails, included []*meta.Artifact)
}

// ViewOf returns the view of an object of any kind in the table.
func ViewOf(object Object) View {
	for _, kind := range Kinds() {
		if view, isKind := kind.view(object); isKind {
			view.Object = object
			view.Kind = kind
			return view
		}
	}
	panic(fmt.Sprintf("%T is not in the table of source kinds", object))
}

// viewFor adapts the view function of one kind to [Kind].
func viewFor[O Object](view func(O) View) func(Object) (View, bool) {
	return func(object Object) (View, bool) {
		typed, isKind := object.(O)
		if !isKind {
			return View{}, false
		}
		return view(typed), true
	}
}

// String returns Kind/namespace/name.
func (v View) String() string { return v.Kind.Name + "/" + v.GetNamespace() + "/" + v.GetName() }

// Pinned returns a source that fetches exactly the artifact in the status, if one can.
func (v View) Pinned() (Source, bool) {
	if v.GetArtifact() == nil || v.pin == nil {
		return Source{}, false
	}
	return v.pin(v.GetArtifact())
}

// Download returns a source that downloads the artifact in the status from whoever serves it, to keep it.
func (v View) Download() Source {
	artifact := v.GetArtifact()
	tarball := TarballOf(artifact)
	tarball.Keep = &KeptArtifact{Index: v.Input.HelmRepository != nil, Metadata: artifact.Metadata}
	if chart, isChart := v.Object.(*sourcev1.HelmChart); isChart {
		tarball.Keep.Chart = ChartDetails{Name: chart.Status.ObservedChartName, Packaged: true, ValuesFiles: chart.Status.ObservedValuesFiles}
	}
	return Source{Tarball: &tarball}
}

// Describe returns Flux's reason and message for a source that has the artifact.
func (v View) Describe(artifact StoredArtifact) (reason, message string) {
	if v.describe != nil {
		return v.describe(artifact)
	}
	return meta.SucceededReason, fmt.Sprintf("stored artifact for revision '%s'", artifact.Revision)
}

// EventMessage returns the message of Flux's Event for the artifact.
func (v View) EventMessage(artifact StoredArtifact, details SourceDetails) string {
	if details.Subject != "" {
		return fmt.Sprintf("stored artifact for commit '%s'", details.Subject)
	}
	if v.describeFetched != nil {
		return v.describeFetched(artifact)
	}
	_, message := v.Describe(artifact)
	return message
}

// upstreamOf ignores the spellings that lead to the same repository: the scheme, a user and a closing .git.
func upstreamOf[Ref any](kind, address string, ref Ref) string {
	if parsed, err := url.Parse(address); err == nil {
		address = strings.ToLower(parsed.Hostname()) + parsed.Path
	}
	return fmt.Sprintf("%s %s %+v", kind, strings.TrimSuffix(strings.TrimSuffix(address, "/"), ".git"), ref)
}

// digestIn returns the algorithm:hash that ends a revision.
func digestIn(revision string) string { return revision[strings.LastIndex(revision, "@")+1:] }
