package findings

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/schema"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const (
	fieldInvalid     stages.Code = "field-invalid"
	kindUnserved     stages.Code = "kind-unserved"
	namespaceMissing stages.Code = "namespace-missing"
)

// findInvalidObjects validates each object with the schemas of its cluster, which has the CRDs of all runs.
func (a *analysis) findInvalidObjects() {
	catalogs := map[string]*schema.Catalog{}
	for _, run := range a.runs {
		if !a.validates(run) {
			continue
		}
		if catalogs[clusterOf(run)] == nil {
			catalogs[clusterOf(run)] = a.catalogOf(clusterOf(run))
		}
		for _, o := range run.Rendered() {
			if o.Final.GetAPIVersion() == "" || o.HasFluxMarker("/ssa", "Ignore") || a.wasAccepted(o) {
				continue
			}
			problems, hasSchema := catalogs[clusterOf(run)].Validate(o.Final)
			if kind := o.Final.GroupVersionKind().GroupKind().String(); !hasSchema && !slices.Contains(a.report.WithoutSchema, kind) {
				a.report.WithoutSchema = append(a.report.WithoutSchema, kind)
			}
			for _, problem := range problems {
				a.reportProblem(o, problem)
			}
		}
	}
	slices.Sort(a.report.WithoutSchema)
}

// validates is true also of a run that was applied: as in Flux, unknown fields of built-in kinds are dropped before the API server sees them.
func (a *analysis) validates(run *provenance.Run) bool {
	if a.InServer {
		return run == a.runs[0]
	}
	return a.Schemas != nil
}

// wasAccepted is true of a Flux object that a Kustomization has applied as it is. That spares a server the parsing of its CRD.
func (a *analysis) wasAccepted(o *provenance.Object) bool {
	isFlux := strings.HasSuffix(o.Final.GroupVersionKind().Group, ".fluxcd.io")
	return a.InServer && isFlux && !o.Run().IsRelease() && o.Run().LateError == ""
}

func (a *analysis) catalogOf(cluster string) *schema.Catalog {
	if a.InServer {
		return schema.New("") // a tenant's CRD has rules and patterns, which must not run in the server
	}
	var objects []*unstructured.Unstructured
	for _, run := range a.runs {
		if clusterOf(run) == cluster {
			objects = append(objects, run.Objects...)
		}
	}
	return a.Schemas.With(objects)
}

func clusterOf(run *provenance.Run) string { return cmp.Or(run.ClusterID, run.Cluster) }

func (a *analysis) reportProblem(o *provenance.Object, problem schema.Problem) {
	run := o.Run()
	problem = withoutSecrets(o, problem)
	finding := Finding{Code: fieldInvalid, Severity: stages.Warning, Position: o.Position(problem.Pointer), Title: "the API server would refuse an object", Fix: problem.Fix}
	// With no namespace in it, a file that many namespaces share gives one finding.
	subject := o.Final.GetKind() + "/" + o.Final.GetName()
	if problem.Pointer != "" && problem.Kind != schema.NoNamespace {
		subject = jsondoc.FieldName(problem.Pointer) + " of " + subject
	}
	finding.Detail = subject + " " + problem.Why
	switch problem.Kind {
	case schema.Unknown:
		finding.Code = stages.KeyUnknown
		finding.Title = noteTitle(stages.KeyUnknown)
		finding.Detail += "; the API server refuses it or drops it"
	case schema.Unserved:
		if !run.Spec.Preview && !strings.Contains(run.LateError, o.Final.GetKind()) {
			return // a real cluster may serve more than a new one
		}
		finding.Code = kindUnserved
		finding.Title = "the cluster does not serve this kind"
	case schema.NoNamespace:
		if run.IsRelease() || run.Spec.Plain {
			return // Helm supplies one, and so may whatever includes the folder
		}
		finding.Code = namespaceMissing
		finding.Title = "an object has no namespace"
		finding.Position = o.Position("")
	case schema.Missing:
		if run.Spec.Plain && !a.hasKustomizations() {
			finding.Severity = stages.Note // the folder may be a base, which an overlay completes
		}
		if a.hasWarningAt(run, finding.Position, containerAdded) {
			return
		}
	}
	blameInput(o, problem, &finding)
	a.add(run, finding)
}

// withoutSecrets does not rely on masking, since a key or a rule's message may have only a part of a secret.
func withoutSecrets(o *provenance.Object, problem schema.Problem) schema.Problem {
	if outer, isInSecret := o.SecretAround(problem.Pointer); isInSecret {
		return schema.Problem{Kind: schema.Invalid, Pointer: outer, Why: "has a secret value with an unknown or invalid field", Fix: "correct the secret value"}
	}
	if problem.Kind == schema.BreaksRule && o.IsSecret(problem.Pointer) {
		problem.Why = "breaks a rule of its CRD, whose message is not shown, because it may quote a secret"
	}
	return problem
}

// blameInput moves a finding to the chart's value that caused it, or names the variable that did.
func blameInput(o *provenance.Object, problem schema.Problem, finding *Finding) {
	pointer := problem.Pointer
	// A value somewhere in a map is not why that map lacks a field, unless the map is an entry of the value's list.
	_, notIndex := strconv.Atoi(path.Base(pointer))
	mayBeCause := problem.Kind != schema.Missing || notIndex == nil
	if value, found := o.ValueBehind(pointer); found && mayBeCause && value.At.File != "" {
		finding.Position = value.At
		finding.Detail += fmt.Sprintf(". It comes from the value %s, through %s", jsondoc.FieldName(value.Path), o.File())
		return
	}
	switch author := o.AuthorOf(pointer); {
	case author.Kind == stages.StepSubstitution:
		finding.Detail += ". It comes from " + author.String()
		if finding.Fix == "put the value in quotes" {
			finding.Fix = "give this field a variable of its own, with quotes inside its value; Flux drops the quotes around a variable"
		}
	case o.Run().IsRelease() && author.Kind != stages.StepPatch && o.Run().Spec.Release.Folder == "":
		finding.Severity = stages.Note // the user cannot edit the chart
	}
}

func (a *analysis) hasWarningAt(run *provenance.Run, at stages.Position, code stages.Code) bool {
	return slices.ContainsFunc(a.reports[run].Findings, func(finding Finding) bool { return finding.Code == code && finding.At == at.String() })
}

// findMisspeltOperatorKind covers Flux Operator's kinds, which have no built-in schema, and which are not followed under another name.
func (a *analysis) findMisspeltOperatorKind(o *provenance.Object) {
	kind := o.Final.GroupVersionKind()
	known := []string{kubeobj.ResourceSetKind, "ResourceSetInputProvider", "FluxInstance", "FluxReport"}
	if kind.Group != kubeobj.OperatorGroup || slices.Contains(known, kind.Kind) {
		return
	}
	if meant := spelling.Nearest(kind.Kind, known); meant != "" {
		a.add(o.Run(), Finding{
			Code: kindUnserved, Severity: stages.Warning, Position: o.Position("/kind"), Title: "the cluster does not serve this kind",
			Detail: fmt.Sprintf("%s has no kind %s", kind.Group, kind.Kind), Fix: "write " + meant,
		})
	}
}
