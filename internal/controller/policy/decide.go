// Package policy decides whether a change may land, for Kustomizations, HelmReleases and Fleets alike. It is a
// function of values, with no client, clock or log. Start at [Set.Decide].
package policy

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
)

// longestWait bounds a timer, which does not follow a clock that is set or a machine that sleeps.
const longestWait = 5 * time.Minute

// Render is what an object is about to apply.
type Render struct {
	// Kind and Key are the object's.
	Kind             string
	Key              types.NamespacedName
	Digest, Revision string
	// Approved says that it needs no approval of its own, as when its Fleet has one.
	Approved bool
	// Approvals are those that it has from elsewhere.
	Approvals []api.Request
	// Cluster is set for one of a Fleet's clusters.
	Cluster *Cluster
}

// Cluster is one of a Fleet's clusters.
type Cluster struct {
	Name string
	// TimeZone is as the annotation of its Secret has it.
	TimeZone string
}

// Decide returns what status.change must say of a render that differs from the applied one. It may land if that has no holds.
// Saved is what the status says now. A render that replaces another starts afresh, so no earlier approval counts for it.
func (s Set) Decide(render Render, saved *api.PendingChange, now time.Time) *api.PendingChange {
	change := &api.PendingChange{Digest: render.Digest, Since: metav1.NewMicroTime(now.Truncate(time.Microsecond))}
	if saved != nil && saved.Digest == render.Digest {
		change = saved.DeepCopy()
	}
	change.Revision = render.Revision
	change.Approvals = slices.Clone(render.Approvals)
	change.Holds = nil
	change.Until = nil

	var calendars []calendar
	for _, selecting := range s {
		if given, found := approvalIn(selecting, render, change); found && !hasRequest(change.Approvals, given.Action, selecting.Name) {
			change.Approvals = append(change.Approvals, given)
		}
		if hasRequest(change.Approvals, api.OverrideAction, selecting.Name) {
			continue
		}
		hold := func(reason api.HoldReason, message string) {
			next := selecting.hold(reason, message)
			if !slices.ContainsFunc(change.Holds, func(held api.ChangeHold) bool { return held.Policy == next.Policy && held.Reason == next.Reason }) {
				change.Holds = append(change.Holds, next)
			}
		}
		windows, err := calendarOf(selecting.Policy.Spec, render.Cluster)
		if err != nil {
			hold(api.InvalidPolicy, err.Error())
			continue
		}
		if selecting.Policy.Spec.NeedsApproval && !render.Approved && !hasRequest(change.Approvals, api.ApproveChangeAction, selecting.Name) {
			hold(api.NeedsApproval, "it needs approval")
		}
		if blockers, _ := windows.closedAt(now); len(blockers) > 0 {
			hold(api.OutsideWindow, blockers.describe())
		}
		calendars = append(calendars, windows)
	}
	if change.IsHeldFor(api.OutsideWindow) {
		if opening := nextOpening(calendars, now); !opening.IsZero() {
			change.Until = &metav1.Time{Time: opening.UTC()}
		}
	}
	return change
}

// hold adds to a policy's objection how the policy comes to have a say.
func (s Selecting) hold(reason api.HoldReason, message string) api.ChangeHold {
	takesApproval := reason == api.NeedsApproval && !s.IsAbsent
	switch {
	case s.Refusal != "":
		message = s.Carrier + " cannot apply the policy as it is written, so it holds every change that it may select: " + s.Refusal
		if !takesApproval {
			reason = api.AwaitsPolicy
		}
	case s.CarrierDepends && !takesApproval:
		reason = api.AwaitsPolicy
		message = s.Carrier + " has yet to apply the policy, and depends on this object: revert this change until the policy is in, or apply the policy with kubectl"
	case s.IsOwn && !takesApproval:
		reason = api.AwaitsPolicy
		message = "it comes in this very render, and would hold the render's other changes: commit the policy alone first"
	case s.Carrier != "" && !takesApproval:
		reason = api.AwaitsPolicy
		message = s.Carrier + " has yet to apply a commit that puts this change under the policy"
	case s.Carrier != "":
		message += " (by a commit that " + s.Carrier + " has yet to apply)"
	case s.ByEarlierSelector:
		message += " (its earlier selector stays in force until the new one works)"
	case s.ByEarlierLabels:
		message += " (it selects the labels that the object had, until one more change has landed)"
	case s.Through != "":
		message += " (it selects " + s.Through + ", whose objects this would take over)"
	}
	return api.ChangeHold{Policy: s.Name, Reason: reason, Message: message}
}

func hasRequest(requests []api.Request, action, policy string) bool {
	return slices.ContainsFunc(requests, func(request api.Request) bool { return request.Action == action && request.Policy == policy })
}

// approvalIn returns the approval that a policy has for this very change.
func approvalIn(selecting Selecting, render Render, change *api.PendingChange) (api.Request, bool) {
	for _, approval := range selecting.Policy.Status.Approvals {
		isOfObject := approval.Kind == render.Kind && KeyOf(selecting.Policy.Namespace, approval.Name) == render.Key
		if !isOfObject || approval.Digest != change.Digest || !approval.Since.Equal(&change.Since) {
			continue
		}
		request := api.Request{
			Action: api.ApproveChangeAction, Subject: change.Digest, Policy: selecting.Name,
			User: approval.User, Reason: approval.Reason, Time: approval.Time.UTC().Format(time.RFC3339),
		}
		if approval.Override {
			request.Action = api.OverrideAction
		}
		return request, !approval.Override || approval.Reason != ""
	}
	return api.Request{}, false
}

// calendarOf returns a policy's windows for a cluster, which may be nil.
func calendarOf(spec changepolicy.Spec, cluster *Cluster) (windows calendar, err error) {
	if problems := Validate(spec); len(problems) > 0 {
		return nil, fmt.Errorf("it is invalid: %s", problems[0].Message)
	}
	for _, written := range spec.Windows {
		w, _ := parseWindow(written)
		if written.UseClusterTimeZone && cluster != nil {
			w.zone, err = loadZone(cluster.TimeZone)
			if err != nil {
				return nil, fmt.Errorf("the annotation %s on the Secret of the cluster %s %w", changepolicy.TimeZoneAnnotation, cluster.Name, err)
			}
		}
		windows = append(windows, w)
	}
	return windows, nil
}

// RecheckAfter returns when a held change must be decided again although nothing has happened, or 0.
func RecheckAfter(change *api.PendingChange, now time.Time) time.Duration {
	switch {
	case !change.IsHeld():
		return 0
	case change.Until == nil: // a window may close, which the status must show
		return longestWait
	}
	return min(max(change.Until.Sub(now), time.Millisecond), longestWait)
}

// LandsSooner reports whether the first of two verdicts on one change lets it land before the second does.
func LandsSooner(a, b *api.PendingChange) bool {
	isOpen := func(change *api.PendingChange) bool {
		return !change.IsHeldFor(api.OutsideWindow) && !change.IsHeldFor(api.InvalidPolicy) && !change.IsHeldFor(api.AwaitsPolicy)
	}
	if isOpen(a) || isOpen(b) {
		return !isOpen(b)
	}
	return a.Until != nil && (b.Until == nil || a.Until.Before(b.Until))
}
