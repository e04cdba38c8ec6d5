package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// settleFor is how long the clusters that leave must stay the same. A command or a
// commit changes their Secrets one by one, and each alone would be a minority.
const settleFor = 10 * time.Second

// Removal is a member to delete, and what becomes of its workloads.
type Removal struct {
	Member         *api.Kustomization
	DeletionPolicy string
}

// Dissolve returns the step of a Fleet that is being deleted. Its members go under policy.
func Dissolve(f *fleet.Fleet, members map[string]*api.Kustomization, policy string) Step {
	step := Step{Status: *f.Status.DeepCopy(), Message: phrase.Count(len(members), "cluster has", "clusters have") + " yet to leave"}
	step.Status.Phase = fleet.Progressing
	step.Status.Wave = ""
	step.Status.Clusters = nil
	step.Status.RemovalCode = ""
	step.Status.Departure = nil
	for _, name := range slices.Sorted(maps.Keys(members)) {
		step.remove(members[name], policy)
	}
	return step
}

// AddRemovals adds the members of clusters that are no longer selected. They go under the policy
// of today, not that of their last rollout. With guarded, a majority waits for approval.
func (s *Step) AddRemovals(f *fleet.Fleet, seen Observed, guarded bool, now time.Time) {
	clusters := seen.Clusters
	members := seen.Members
	names := map[string]bool{}
	secrets := map[string]bool{}
	faulty := map[string]bool{}
	for _, cluster := range clusters {
		names[cluster.Name] = true
		secrets[cluster.Secret] = true
		for _, secret := range cluster.Claimants {
			faulty[secret] = true
		}
	}
	var emptied []*api.Kustomization
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch member := members[name]; {
		case names[name] && isLeaving(member): // it is back, and gets a new member
			s.Remove = append(s.Remove, Removal{member, kustomizev1.DeletionPolicyOrphan})
		case names[name]:
		case faulty[secretOf(member)]:
			s.markLeaving(member, fleet.Held, "its Secret now has a cluster name that is invalid or taken")
		case secrets[secretOf(member)]: // it has only changed its name
			s.remove(member, kustomizev1.DeletionPolicyOrphan)
		case isLeaving(member):
			s.remove(member, DeletionPolicy(f))
		case IsPaused(f):
			s.markLeaving(member, fleet.Held, "the Fleet is paused")
		case DeletesWorkloads(f) && seen.Holds[name] != "":
			s.markLeaving(member, fleet.Held, shorten(seen.Holds[name]))
		case DeletesWorkloads(f):
			emptied = append(emptied, member)
		default:
			s.remove(member, DeletionPolicy(f))
		}
	}
	var state fleet.State
	var message string
	switch code := removalCode(emptied); {
	case !guarded || len(emptied) == 0 || f.Annotations[fleet.RemoveAnnotation] == code:
	case 2*len(emptied) > len(members):
		s.Status.RemovalCode = code
		state = fleet.Held
		message = "its workloads would be deleted"
		s.Message += fmt.Sprintf("; %d of %d are no longer selected. To delete their workloads: sluice fleet remove %s/%s", len(emptied), len(members), f.Namespace, f.Name)
	default:
		s.Status.Departure = departureOf(f.Status.Departure, code, now)
		s.Wait = max(settleFor-now.Sub(s.Status.Departure.Since.Time), 0)
		if s.Wait > 0 {
			state = fleet.Leaving
			message = fmt.Sprintf("its workloads go once no other cluster has left for %s", settleFor)
		}
	}
	for _, member := range emptied {
		if state == "" {
			s.remove(member, DeletionPolicy(f))
		} else {
			s.markLeaving(member, state, message)
		}
	}
}

// departureOf says since when the same clusters have been leaving.
func departureOf(saved *fleet.Departure, code string, now time.Time) *fleet.Departure {
	if saved != nil && saved.Code == code {
		return saved
	}
	return &fleet.Departure{Code: code, Since: metav1.NewTime(now)}
}

func (s *Step) remove(member *api.Kustomization, policy string) {
	s.Remove = append(s.Remove, Removal{member, policy})
	s.markLeaving(member, fleet.Leaving, failureOf(member))
}

func (s *Step) markLeaving(member *api.Kustomization, state fleet.State, message string) {
	s.Status.Clusters = append(s.Status.Clusters, fleet.ClusterStatus{
		Name: member.Spec.Member.Cluster, State: state, Revision: member.Status.LastAppliedRevision, Message: message,
	})
}

func isLeaving(member *api.Kustomization) bool { return !member.DeletionTimestamp.IsZero() }

func secretOf(member *api.Kustomization) string {
	if config := member.Spec.KubeConfig; config != nil && config.SecretRef != nil {
		return config.SecretRef.Name
	}
	return ""
}

// failureOf returns why a member is not Ready, if it has failed.
func failureOf(member *api.Kustomization) string {
	if apimeta.IsStatusConditionFalse(member.Status.Conditions, meta.ReadyCondition) {
		return shorten(apimeta.FindStatusCondition(member.Status.Conditions, meta.ReadyCondition).Message)
	}
	return ""
}

// DeletesWorkloads reports whether a cluster that leaves the Fleet loses its workloads.
func DeletesWorkloads(f *fleet.Fleet) bool {
	policy := DeletionPolicy(f)
	if policy == kustomizev1.DeletionPolicyMirrorPrune {
		return f.Spec.Template.Spec.Prune
	}
	return policy != kustomizev1.DeletionPolicyOrphan
}

// removalCode names the very objects, so that it releases no later members of the same clusters.
func removalCode(members []*api.Kustomization) string {
	var identities []string
	for _, member := range members {
		identities = append(identities, member.Name+" "+string(member.UID))
	}
	return digestOf(identities, "")
}
