package api

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Request is something that a person has asked for outside the usual course of commits, and who that was.
type Request struct {
	// Action is one of the actions in this package.
	Action string `json:"action"`
	// Subject is what the action is for, such as an approval code, a run or a wave.
	// +optional
	Subject string `json:"subject,omitempty"`
	// Policy is the ChangePolicy that an approval or an override is given under.
	// +optional
	Policy string `json:"policy,omitempty"`
	// Objects names what an approval has released, with secrets masked.
	// +optional
	Objects []string `json:"objects,omitempty"`
	// User is the name that Kubernetes knows the person by or, with commit, that commit's author.
	// +optional
	User string `json:"user,omitempty"`
	// Vouched says that the API server has checked the name. Otherwise it is only claimed.
	// +optional
	Vouched bool `json:"vouched,omitempty"`
	// Commit is the hash of the commit that made the request.
	// +optional
	Commit string `json:"commit,omitempty"`
	// Manager is the field manager that wrote a request which names nobody.
	// +optional
	Manager string `json:"manager,omitempty"`
	// Reason says why, in the person's words.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Time is when Sluice first saw the request, in RFC 3339.
	// +optional
	Time string `json:"time,omitempty"`
}

// MaxRequestObjects is how many objects a [Request] names.
const MaxRequestObjects = 100

// The actions of a [Request].
const (
	ApproveDeletionsAction = "approve-deletions"
	RollbackAction         = "roll-back"
	ReleaseAction          = "end-rollback"
	EditSpecAction         = "edit-spec"
	ApproveWaveAction      = "approve-wave"
	SkipFailureAction      = "skip-failure"
	RemoveClustersAction   = "remove-clusters"
	PauseAction            = "pause"
	ApproveChangeAction    = "approve-change"
	OverrideAction         = "override"
)

// By names who made the request, and says how far that can be trusted.
func (r Request) By() string {
	switch {
	case r.Commit != "":
		return fmt.Sprintf("%s, in commit %.8s", r.User, r.Commit)
	case r.Vouched:
		return r.User
	case r.User != "":
		return r.User + " (claimed)"
	case r.Manager == PolicyFieldManager:
		return "a ChangePolicy"
	case r.Manager != "":
		return "someone with " + r.Manager
	}
	return "someone"
}

// String describes the request in a clause.
func (r Request) String() string {
	what := map[string]string{
		ApproveDeletionsAction: "deletions approved",
		RollbackAction:         "rolled back",
		ReleaseAction:          "rollback ended",
		EditSpecAction:         r.Subject + " edited in the cluster",
		ApproveWaveAction:      "wave " + r.Subject + " approved",
		SkipFailureAction:      "failure of " + r.Subject + " skipped",
		RemoveClustersAction:   "removal approved",
		PauseAction:            "paused",
		ApproveChangeAction:    "change " + r.Subject + " approved under " + r.Policy,
		OverrideAction:         "policy " + r.Policy + " overridden for change " + r.Subject,
	}[r.Action]
	text := what + " by " + r.By()
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	return text
}

// RequesterPrefix begins the annotations that hold a [Requester]. An admission policy can vouch for those.
const RequesterPrefix = "by.sluice.gitops/"

// RequesterAnnotation returns the annotation that says who has set another, such as [ApproveAnnotation].
func RequesterAnnotation(annotation string) string {
	_, name, _ := strings.Cut(annotation, "/")
	return RequesterPrefix + name
}

// Requester is who has set an annotation. It counts only for that value on that object, so it cannot be copied to another request.
// +kubebuilder:object:generate=false
type Requester struct {
	User   string
	Object types.UID
	// Value is what the person has added to the annotation.
	Value  string
	Reason string
}

// String returns the fields, each on a line. The admission policy reads the first and the third.
func (r Requester) String() string {
	return strings.Join([]string{r.User, string(r.Object), r.Value, r.Reason}, "\n")
}

// ParseRequester is the inverse of [Requester.String]. Other text gives the zero value.
func ParseRequester(text string) Requester {
	lines := strings.SplitN(text, "\n", 4)
	if len(lines) < 4 {
		return Requester{}
	}
	return Requester{User: lines[0], Object: types.UID(lines[1]), Value: lines[2], Reason: lines[3]}
}

// ReleaseOf returns the [Requester.Value] of someone who ends the rollback to a run.
func ReleaseOf(run string) string { return "release " + run }
