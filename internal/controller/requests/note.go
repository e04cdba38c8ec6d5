package requests

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// PolicyName and ApproversPolicyName are those of the ValidatingAdmissionPolicies in deploy/base/requests.
	PolicyName          = "sluice-requesters"
	ApproversPolicyName = "sluice-approvers"
	// maxRequests bounds a status, whatever the annotations list.
	maxRequests = 100
)

func clip(text string) string { return controller.Clip(text) }

// Note returns what an object's status.requests must say. A request keeps the record that it got when it was first seen.
// What cannot be found out about a new one is left out, since that must not hold up a rollback.
func Note(ctx context.Context, env *controller.Env, object client.Object, noted []api.Request) (requests []api.Request) {
	all := askedOf(object, noted)
	for _, a := range all[:min(len(all), maxRequests)] {
		request, found := a.findIn(noted, object)
		if !found {
			request = newRequest(ctx, env, object, a)
		}
		requests = append(requests, request)
	}
	return requests
}

func newRequest(ctx context.Context, env *controller.Env, object client.Object, a asked) api.Request {
	by := a.requester(object)
	request := api.Request{Action: a.action, Subject: clip(a.subject), User: clip(by.User), Reason: clip(by.Reason), Time: time.Now().UTC().Format(time.RFC3339)}
	if a.annotation == api.RollbackAnnotation && a.action == api.RollbackAction {
		request.Reason = cmp.Or(request.Reason, clip(object.GetAnnotations()[api.RollbackReasonAnnotation]))
	}
	if by.User != "" {
		request.Vouched = refusesFalseName(ctx, env, object)
		return request
	}
	request.Manager = clip(managerOf(ctx, env, object, a.annotation))
	if request.Manager == kubeobj.ApplyManager {
		addCommit(ctx, env, object, a.annotation, &request)
	}
	return request
}

// refusesFalseName tries the policy with a dry run. To read the policy would not show that it is bound, or enforced for this object.
func refusesFalseName(ctx context.Context, env *controller.Env, object client.Object) bool {
	forged := api.Requester{User: "nobody " + time.Now().String(), Object: object.GetUID()}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, api.RequesterPrefix+"probe", forged)
	probed, _ := object.DeepCopyObject().(client.Object)
	return IsRefusalBy(PolicyName, env.Client.Patch(ctx, probed, client.RawPatch(types.MergePatchType, patch), client.DryRunAll))
}

// IsRefusalBy reports whether an error is the named admission policy's.
func IsRefusalBy(policy string, err error) bool {
	return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy '"+policy+"'")
}

// managerOf returns the field manager of an annotation, which the cache does not keep.
func managerOf(ctx context.Context, env *controller.Env, object client.Object, annotation string) string {
	live, _ := object.DeepCopyObject().(client.Object)
	if env.Live.Get(ctx, client.ObjectKeyFromObject(object), live) != nil {
		return ""
	}
	managers := kubeobj.ManagersOf(live, jsondoc.JoinPointer("/metadata/annotations", annotation))
	if slices.Contains(managers, kubeobj.ApplyManager) {
		return kubeobj.ApplyManager
	}
	return strings.Join(managers, " and ")
}

// addCommit names the commit with which the object's parent has set an annotation.
func addCommit(ctx context.Context, env *controller.Env, object client.Object, annotation string, request *api.Request) {
	defer controller.RecoverAndLog(ctx)
	parent, hasParent := kubeobj.ParentOf(object)
	kind, err := apiutil.GVKForObject(object, env.Client.Scheme())
	if !hasParent || err != nil {
		return
	}
	key := env.RunKeyOf(ctx, controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: parent})
	render, err := env.Engine.Log.LastCallFor(ctx, key, string(stages.Gate))
	if err != nil || render.Sequence == 0 {
		return
	}
	name := kubeobj.ObjectName(kind.Kind, object.GetNamespace(), object.GetName())
	commit, found, _ := history.New(env.Engine.Bus, env.Engine.Content).CommitOf(ctx, render, name, jsondoc.JoinPointer("/metadata/annotations", annotation))
	if found {
		request.User = commit.Author
		request.Commit = commit.Hash
		request.Reason = cmp.Or(request.Reason, commit.Subject)
	}
}

// ForLog returns the noted requests that a run acts on, as its events have them.
func ForLog(noted []api.Request, isActedOn func(api.Request) bool) (requests []store.Request) {
	for _, request := range noted {
		if isActedOn(request) {
			requests = append(requests, store.Request(request))
		}
	}
	return requests
}
