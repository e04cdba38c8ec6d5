package stages

// Finding is something about a run that its author would want to know.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	At       Position `json:"at,omitzero"`
	Message  string   `json:"message"`

	// Title and Fix are needed for a plug-in's finding, whose code Sluice does not know.
	Title string `json:"title,omitempty"`
	Fix   string `json:"fix,omitempty"`
	// Object and Field, a JSON pointer, stand in for At: the record says where the field was written.
	Object *ObjectID `json:"object,omitempty"`
	Field  string    `json:"field,omitempty"`
}

// UnmatchedReason is the [Failure] reason of a run that strictPatches fails.
const UnmatchedReason = "PatchUnmatched"

// Severity says whether a finding needs attention.
type Severity string

// The severities.
const (
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Code names a kind of finding, and never changes. docs/reference/findings.md explains each.
type Code string

// The codes that stages, controllers or the preview share. Each check of package findings declares its own.
const (
	PatchUnmatched   Code = "patch-unmatched"
	PatchFailed      Code = "patch-failed"
	FieldRefused     Code = "field-refused"
	KeyUnknown       Code = "key-unknown"
	DocumentDropped  Code = "document-dropped"
	ObjectContested  Code = "object-contested"
	FluxLeftAlone    Code = "flux-left-alone"
	LiveValuesLost   Code = "live-values-lost"
	DriftFight       Code = "drift-fight"
	VariableUnknown  Code = "variable-unknown"
	SOPSEncrypted    Code = "sops-encrypted"
	SourceAssumed    Code = "source-assumed"
	SourceUnverified Code = "source-unverified"
	RunSkipped       Code = "run-skipped"
	FleetUnrendered  Code = "fleet-unrendered"
	ChartVolatile    Code = "chart-volatile"
	LookupUnanswered Code = "lookup-unanswered"
	ValuesUnknown    Code = "values-unknown"
	SpecRefused      Code = "spec-refused"
	ClusterAssumed   Code = "cluster-assumed"
)
