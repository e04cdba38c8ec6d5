package stages

import (
	"encoding/json"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// This file is the table of slots. Their names and their JSON are part of the log's format.

// What a controller or a preview gives a run.
var (
	// OwnerSlot identifies the object that the run reconciles.
	OwnerSlot = declare[Owner]("owner", PerRun|Exported|SentToAgent)
	// SourceSlot says what to fetch.
	SourceSlot = declareWithDigests("source", Exported, sourceDigests)
	// SourceOriginSlot is the commit that an OCI artifact was made from, if the artifact names one.
	SourceOriginSlot = declare[string]("source.origin", 0)
	// StandInsSlot has the credentials of a fetch that has no cluster to ask.
	StandInsSlot = declareWithDigests("source.standins", 0, standInDigests)
	// LastChartSlot lets a HelmChart's fetch keep the chart that it has.
	LastChartSlot = declareWithDigests("source.lastchart", 0, lastChartDigests)
	// EarlierSlot is the state of a source when its run started.
	EarlierSlot = declareWithDigests("earlier", 0, earlierDigests)
	// SpecSlot says how to render and apply.
	SpecSlot = declare[Spec]("spec", RenderInput|Exported|SentToAgent)
	// OriginsSlot says where the fields of the spec were written.
	OriginsSlot = declare[Origins]("origins", RenderInput|Exported)
	// SpecSourceSlot says how the spec came to be as it is. Each run hands it to the next, until the spec changes.
	SpecSourceSlot = declareWithDigests("spec.source", Exported, specSourceDigests)
	// VariablesSlot has the values for postBuild substitution.
	VariablesSlot = declare[Variables]("variables", RenderInput|Exported)
	// SnapshotSlot has the inputs of a member's rollout, so that retention keeps them for other members.
	SnapshotSlot = declare[Opaque]("snapshot", 0)
	// ValuesSlot has what a HelmRelease's spec.valuesFrom found, so that rendering needs no cluster.
	ValuesSlot = declare[[]ValuesText]("values", RenderInput|Exported)
	// EarlierAnswersSlot has the answers of an earlier run. Their random values and
	// times are kept for as long as the templates make the same calls.
	EarlierAnswersSlot = declare[helmspec.Answers]("answers.earlier", 0)
	// RejectedAnswersSlot has the answers of the render that a rollback replaced. The run repeats them all, to see
	// whether new inputs render any differently, and is never applied.
	RejectedAnswersSlot = declare[helmspec.Answers]("answers.rejected", PerRun)
	// CredentialsSlot has a hash of each object that the stages read credentials from,
	// by Kind/name. It is there so that a changed credential starts a run.
	CredentialsSlot = declare[map[string]string]("credentials", PerRun)
	// RollbackSlot is the id of the run that a rollback goes back to.
	RollbackSlot = declare[string]("rollback", PerRun)
	// NameSecretsSlot has the secrets of earlier runs that are in the names of the inventory's objects. Each run hands it to the next.
	NameSecretsSlot = declare[[]string]("secrets.names", PerRun)
	// RetriesSlot counts the failed runs that came just before this one, if they are retried at growing pauses.
	RetriesSlot = declare[int]("retries", PerRun)
	// DriftSlot has the drift that started the run.
	DriftSlot = declare[Opaque]("drift", PerRun)
	// AgentSlot names the agent that applies the run.
	AgentSlot = declare[Opaque]("agent", PerRun)
)

// What fetch, keys and lookup record, so that the rest of a render is pure.
var (
	// TreeSlot lists the source's files. Read it with [ReadTree] or [GetTree], since a large one is stored in parts.
	TreeSlot = declareTree(RenderInput | Exported)
	// RemotesSlot has the remote bases and the files by URL. It is empty if there are none.
	RemotesSlot = declareWithDigests("remotes", RenderInput|Exported, remotesDigests)
	// SourceDetailsSlot has what a source's status shows beside the revision. It is also filled when a signature is refused.
	SourceDetailsSlot = declareWithDigests("source.details", 0, detailsDigests)
	// ArchiveSlot describes the tar.gz that is served for a source.
	ArchiveSlot = declareWithDigests("archive", 0, archiveDigests)
	// DecryptionSlot has the SOPS data keys. Without it, a run decrypts nothing.
	DecryptionSlot = declare[Decryption]("decryption", RenderInput|RenderOutput|Exported)
	// AnswersSlot has all that a chart's templates learned from outside the chart and its values.
	AnswersSlot = declare[helmspec.Answers]("answers", RenderInput|Exported)
	// NotesSlot has the output of a chart's NOTES.txt, if there is any, for Helm's record.
	NotesSlot = declare[string]("notes", 0)
	// ForecastSlot says what Helm would delete, for the gate. Lookup fills it if there is a cluster.
	ForecastSlot = declare[helmspec.Forecast]("forecast", PerRun)
)

// What a render makes. Each stage also fills its [TraceSlot].
var (
	// DraftSlot carries a kustomize build from build to patch to namespace.
	DraftSlot = declare[Opaque]("draft", Intermediate|Exported)
	// KustomizedSlot has what kustomize would print, for postbuild.
	KustomizedSlot = declare[Opaque]("kustomized", Intermediate|Exported)
	// ReadsSlot lists the files and folders that the render read or looked for.
	ReadsSlot = declare[filetree.Reads]("reads", RenderOutput|Exported)
	// ObjectsSlot is the output of postbuild, and then of each plug-in.
	ObjectsSlot = declare[kubeobj.Objects]("objects", RenderOutput|Applies|Exported|SentToAgent)
	// PostBuiltSlot keeps postbuild's objects once a plug-in has replaced those in [ObjectsSlot].
	PostBuiltSlot = declare[kubeobj.Objects]("postbuilt", RenderOutput|Exported)
	// LiveTextsSlot has each live patch with its variables substituted, by its index in spec.patches.
	LiveTextsSlot = declare[map[int]string]("live.texts", RenderOutput|Applies|Exported)
)

// What the gate and the stages after it record.
var (
	// ClearanceSlot says what apply may delete. Without it, apply deletes nothing.
	ClearanceSlot = declare[Clearance]("clearance", PerRun|SentToAgent)
	// DeletionsSlot has the deletions that the status must remember, if there are any.
	DeletionsSlot = declare[*api.Deletions]("deletions", PerRun)
	// AppliedSlot is what apply did, also when it failed.
	AppliedSlot = declare[Applied]("applied", PerRun|Exported|SentToAgent)
	// UndoneSlot has the edits by others that apply has undone, by object.
	UndoneSlot = declare[Undone]("undone", PerRun)
	// ReleasedSlot is what apply did to a Helm release, also when it failed.
	ReleasedSlot = declare[helmspec.Released]("released", PerRun)
	// HealthWaitedSlot is set for a Fleet's member if an object was not healthy at the first look. A soak then starts again.
	HealthWaitedSlot = declare[bool]("health.waited", PerRun)
	// LiveEditsSlot is what live-plan hands to live-write.
	LiveEditsSlot = declare[Opaque]("live.edits", PerRun)
	// ClaimsSlot lists the objects that live patches have changed. Each run hands it to the next.
	ClaimsSlot = declare[[]Claim]("live.claims", PerRun)
)

// Opaque is the type of a slot whose value only one package reads. That package
// converts the slot to its own type. The value must hold no digest that the run's other slots lack.
type Opaque = json.RawMessage

const tracePrefix = "trace."

// TraceSlot returns the slot of a stage's trace. A stage fills it also when it fails.
func TraceSlot(stage Name) Slot[Trace] { return Slot[Trace](tracePrefix + stage) }

func traceTraits(stage Name) Traits {
	if stage == LivePlan {
		return PerRun // it holds objects of the cluster, which are not the run's own
	}
	return RenderOutput | Exported
}
