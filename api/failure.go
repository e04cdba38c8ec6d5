package api

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Failure is the newest failed run. It stays through the retries, until a run succeeds.
type Failure struct {
	// Since is when the first of the runs that have failed in a row ended.
	Since metav1.Time `json:"since"`
	// Run is the run's id.
	Run string `json:"run"`
	// Revision is the one that the run tried.
	// +optional
	Revision string `json:"revision,omitempty"`
	// Stage is the one that failed.
	Stage string `json:"stage"`
	// Reason is as in the Ready condition.
	Reason string `json:"reason"`
	// Message is the stage's error.
	// +optional
	Message string `json:"message,omitempty"`

	// Applied is the last run whose objects all reached the cluster. After a failed health check, it is the failed run.
	// +optional
	Applied *AppliedRun `json:"applied,omitempty"`
	// PartlyApplied says that a later run has written some of its objects.
	// +optional
	PartlyApplied bool `json:"partlyApplied,omitempty"`

	// Healthy is the last healthy run, if the log has it.
	// +optional
	Healthy *AppliedRun `json:"healthy,omitempty"`
	// Changes are what differs from that run, starting with the objects that the message names.
	// +kubebuilder:validation:MaxItems=10
	// +optional
	Changes []Change `json:"changes,omitempty"`
	// MoreChanges counts those that did not fit in Changes.
	// +optional
	MoreChanges int `json:"moreChanges,omitempty"`
}

// AppliedRun is a run that has applied its objects.
type AppliedRun struct {
	Run string `json:"run"`
	// +optional
	Revision string `json:"revision,omitempty"`
}

// Change is a changed field, a created or deleted object, or the place of an error in a render.
type Change struct {
	// Object is Kind/namespace/name, with secrets masked.
	// +optional
	Object string `json:"object,omitempty"`
	// Action is create, "create if absent", delete, orphan, skip, "take over" or, for a hook, run. It is empty for a field.
	// +optional
	Action string `json:"action,omitempty"`
	// +optional
	Field string `json:"field,omitempty"`
	// Values is "OLD → NEW" for an image, a number or a boolean. Other values are for those who may read the object.
	// +optional
	Values string `json:"values,omitempty"`
	// At is the file and line that made the change.
	// +optional
	At string `json:"at,omitempty"`
	// Commits has the commit that made the change, or the few that may have.
	// +optional
	Commits []Commit `json:"commits,omitempty"`
}

// Commit is a Git commit. Git does not check its author.
type Commit struct {
	Hash string `json:"hash"`
	// +optional
	Author string `json:"author,omitempty"`
	// +optional
	Subject string `json:"subject,omitempty"`
	// +optional
	Merge bool `json:"merge,omitempty"`
}

// String returns the start of the hash, the author and the subject.
func (c Commit) String() string { return fmt.Sprintf("%.8s by %s (%s)", c.Hash, c.Author, c.Subject) }

// What names the object, the field and the values, as far as the change has them.
func (c Change) What() string {
	what := strings.Join(strings.Fields(c.Action+" "+c.Object+" "+c.Field), " ")
	if c.Values != "" {
		what += ": " + c.Values
	}
	return what
}

// Where names the line and the commit, as far as they are known.
func (c Change) Where() string {
	var parts, commits []string
	if c.At != "" {
		parts = append(parts, "at "+c.At)
	}
	for _, commit := range c.Commits {
		commits = append(commits, commit.String())
	}
	if len(commits) > 0 {
		parts = append(parts, "in commit "+strings.Join(commits, " or "))
	}
	return strings.Join(parts, ", ")
}
