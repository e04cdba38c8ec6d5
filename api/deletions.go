package api

import "slices"

// ApproveAnnotation on a Kustomization or a HelmRelease releases held deletions. Its value is a
// list, with commas or spaces between, of approval codes and of object names.
const ApproveAnnotation = "sluice.gitops/approve-deletions"

// ReapplyAnnotation on a HelmRelease lists, with commas between, the ids of the objects that a Kustomization has
// left to the release. They may still have the Kustomization's form. The controller sets and removes it.
const ReapplyAnnotation = "sluice.gitops/reapply"

// DeletionsHeldCondition is True while deletions wait for a person.
const DeletionsHeldCondition = "DeletionsHeld"

// LeftInPlaceReason is the reason of the Event for an owner that goes, and leaves objects in the cluster.
const LeftInPlaceReason = "LeftInPlace"

// Deletions are the objects of the inventory that are no longer rendered, and not deleted yet.
type Deletions struct {
	// Approval is the code that releases exactly the Held and Undecided objects.
	// +optional
	Approval string `json:"approval,omitempty"`

	// Salt goes into the approval code, which Events show. Without it, the code would confirm a guess at a masked name.
	// +optional
	Salt string `json:"salt,omitempty"`

	// OutOf is the size of the inventory that the objects were removed from.
	// +optional
	OutOf int `json:"outOf,omitempty"`

	// Emptied says that nothing of that inventory was rendered any more.
	// +optional
	Emptied bool `json:"emptied,omitempty"`

	// WaitsFor names the Kustomizations that have yet to show whether the objects moved to them.
	// A HelmRelease is named as HelmRelease/namespace/name, and a HelmChart whose edits are not packaged likewise.
	// +optional
	WaitsFor []string `json:"waitsFor,omitempty"`

	// Groups holds the objects, by their fate and its cause.
	Groups []DeletionGroup `json:"groups"`
}

// DeletionState is the fate of an object that is no longer rendered.
// +kubebuilder:validation:Enum=Waiting;Undecided;Moving;Held;Due
type DeletionState string

// The states.
const (
	// DeletionWaiting lasts while other Kustomizations are rendering.
	DeletionWaiting DeletionState = "Waiting"
	// DeletionUndecided lasts until a Kustomization that cannot render does, or until approval.
	DeletionUndecided DeletionState = "Undecided"
	// DeletionMoving lasts until another Kustomization has taken the object.
	DeletionMoving DeletionState = "Moving"
	// DeletionHeld lasts until approval.
	DeletionHeld DeletionState = "Held"
	// DeletionDue lasts until a run has deleted the object.
	DeletionDue DeletionState = "Due"
)

// NeedsApproval reports whether a person can release an object in this state.
func (s DeletionState) NeedsApproval() bool { return s == DeletionHeld || s == DeletionUndecided }

// ApprovedReason is the reason of a deletion that is due because a person has approved it.
const ApprovedReason = "approved"

// DeletionGroup is objects with one fate.
type DeletionGroup struct {
	DeletionFate `json:",inline"`

	// Objects are the names, as Kind/namespace/name, with secrets masked.
	Objects []string `json:"objects"`

	// Digests has a digest of each object's real name, if any name is masked.
	// +optional
	Digests []string `json:"digests,omitempty"`

	// Takes names what would go with the Kustomizations among the objects.
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Takes []string `json:"takes,omitempty"`

	// MoreTakes counts those that did not fit in Takes.
	// +optional
	MoreTakes int `json:"moreTakes,omitempty"`
}

// DeletionFate says what becomes of an object, and why.
type DeletionFate struct {
	State DeletionState `json:"state"`

	// Reason says why the object is in this state.
	// +optional
	Reason string `json:"reason,omitempty"`

	// To is the namespace/name of the Kustomization that it is moving to, or HelmRelease/namespace/name.
	// +optional
	To string `json:"to,omitempty"`

	// Cause is the patch or revision that took it out of the render.
	Cause string `json:"cause"`

	// Run is the id of the first run that did not render it.
	Run string `json:"run"`

	// Replace marks an object that is still rendered, and that force would delete to create it again.
	// +optional
	Replace bool `json:"replace,omitempty"`

	// Render goes with replace. It is the digest of the render that force was held or approved for.
	// +optional
	Render string `json:"render,omitempty"`

	// Unchecked says that no apply has looked for the object since it was held.
	// An inventory also lists what a failed apply never came to create.
	// +optional
	Unchecked bool `json:"unchecked,omitempty"`

	// Kept is, for an unchecked object, how many of the inventory its run did not drop.
	// +optional
	Kept int `json:"kept,omitempty"`
}

// Verb says what the cause did to the object.
func (f DeletionFate) Verb() string {
	if f.Replace {
		return "changed"
	}
	return "dropped"
}

// Fates has the fates of a status' objects, by the digest of each one's real name.
// +kubebuilder:object:generate=false
type Fates map[nameDigest]DeletionFate

type nameDigest struct{ hex string }

// Of returns the fate of the object with that real name, and whether the status lists it.
func (f Fates) Of(name string) (fate DeletionFate, listed bool) {
	if len(f) == 0 {
		return fate, false
	}
	fate, listed = f[nameDigest{NameDigest(name)}]
	return fate, listed
}

// Fates returns the fate of each object. d may be nil.
func (d *Deletions) Fates() Fates {
	fates := Fates{}
	for _, group := range d.In() {
		for _, digest := range group.digests() {
			fates[nameDigest{digest}] = group.DeletionFate
		}
	}
	return fates
}

func (g DeletionGroup) digests() []string {
	if len(g.Digests) > 0 {
		return g.Digests
	}
	digests := make([]string, len(g.Objects))
	for i, name := range g.Objects {
		digests[i] = NameDigest(name)
	}
	return digests
}

// Masked returns a copy with the secrets in names masked: by own, and in Takes by below. Any of the three may be nil.
func (d *Deletions) Masked(own, below *Masking) *Deletions {
	masked := d.DeepCopy()
	for i, group := range d.In() {
		shown := &masked.Groups[i]
		for j, name := range group.Objects {
			shown.Objects[j] = own.Show(name)
		}
		if !slices.Equal(shown.Objects, group.Objects) {
			shown.Digests = group.digests()
		}
		for j, name := range group.Takes {
			shown.Takes[j] = below.Show(name)
		}
	}
	return masked
}

// CountHeld returns the number of objects that a person can release. d may be nil.
func (d *Deletions) CountHeld() (count int) {
	for _, group := range d.In(DeletionHeld, DeletionUndecided) {
		count += len(group.Objects)
	}
	return count
}

// In returns the groups that are in one of states, or all if none is given. d may be nil.
func (d *Deletions) In(states ...DeletionState) []DeletionGroup {
	if d == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.Groups), func(group DeletionGroup) bool {
		return len(states) > 0 && !slices.Contains(states, group.State)
	})
}
