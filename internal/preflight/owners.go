package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/helmrelease"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// owner is a Kustomization or a HelmRelease that is being checked.
type owner struct {
	controller.Applier
	role     string
	target   *target.Target
	artifact filetree.Artifact
}

// errReported ends the check of one owner. An item says why.
var errReported = errors.New("reported")

func ignoreReported(err error) error {
	if errors.Is(err, errReported) {
		return nil
	}
	return err
}

func (c *checker) checkKustomization(ctx context.Context, k *api.Kustomization) error {
	o := &owner{Applier: controller.ApplierOf(k), role: kustomizeRole}
	if err := c.prepare(ctx, o, k.Spec.Suspend, validate.Kustomization(&k.Spec), k.Spec.KubeConfig); err != nil {
		return ignoreReported(err)
	}
	variables, err := resolve.Variables(k.Spec.PostBuild, func(from kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		data, err := c.readData(ctx, from.Kind, client.ObjectKey{Namespace: k.Namespace, Name: from.Name})
		if from.Optional {
			err = client.IgnoreNotFound(err)
		}
		return data, err
	})
	if err != nil {
		c.addUnreadable(o, err)
		return nil
	}
	spec := c.options.SpecOf(k.DeepCopy())
	if spec.Kustomization.Decryption != nil {
		spec.Kustomization.Decryption.ServiceAccountName = ""
	}
	inputs := c.Previewer.NewInputs()
	if err := stages.VariablesSlot.Put(ctx, inputs, variables); err != nil {
		return err
	}
	run, _, err := c.render(ctx, o, spec, inputs)
	if err != nil {
		return ignoreReported(err)
	}
	return c.compareKustomization(ctx, o, k, run)
}

func (c *checker) checkRelease(ctx context.Context, release *api.HelmRelease) error {
	o := &owner{Applier: controller.ApplierOf(release), role: helmRole}
	if err := c.prepare(ctx, o, release.Spec.Suspend, validate.HelmRelease(&release.Spec), release.Spec.KubeConfig); err != nil {
		return ignoreReported(err)
	}
	values, unresolved := resolve.Values(release.Spec.ValuesFrom, func(kind, name string) (map[string]stages.Variable, bool, error) {
		data, err := c.readData(ctx, kind, client.ObjectKey{Namespace: release.Namespace, Name: name})
		return data, err == nil, client.IgnoreNotFound(err)
	})
	if len(unresolved) > 0 {
		c.addUnreadable(o, fmt.Errorf("spec.valuesFrom[%d]: %w", unresolved[0].Index, unresolved[0].Err))
		return nil
	}
	spec := stages.Spec{Release: helmrelease.Describe(release, c.sources.views[controller.ChartOf(release)], o.artifact.Revision)}
	spec.Release.Gates = c.options.HelmGates
	inputs := c.Previewer.NewInputs()
	if err := stages.ValuesSlot.Put(ctx, inputs, values); err != nil {
		return err
	}
	run, payloads, err := c.render(ctx, o, spec, inputs)
	if err != nil {
		return ignoreReported(err)
	}
	forecast, err := stages.ForecastSlot.Get(ctx, payloads)
	if err != nil {
		return err
	}
	return c.compareRelease(ctx, o, run, forecast)
}

// prepare checks an owner's spec, and finds its cluster and its files.
func (c *checker) prepare(ctx context.Context, o *owner, suspended bool, problems []validate.Problem, kubeConfig *meta.KubeConfigReference) (err error) {
	for _, problem := range problems {
		c.addFailure(o.Ref, o.Object, problem.Message, "")
	}
	if reconciler.HasLostOwnFields(o.Object) {
		c.add(Item{Level: Blocker, Object: o.Ref.String(), Message: "it once had fields that only Sluice knows, so Sluice would wait for them to come back",
			Fix: "to go on without them: " + kubectl(o.Ref.Namespace, "annotate", strings.ToLower(o.Ref.Kind), o.Ref.Name, reconciler.OwnFieldsAnnotation+"-")})
	}
	if err := c.options.CheckSourceAccess(o.Ref.Namespace, o.Source); err != nil {
		c.addFailure(o.Ref, o.Object, err.Error(), "put the source in this namespace. If any controller has --"+crossNamespaceFlag+", Sluice has it for all objects")
		return errReported
	}
	switch {
	case len(problems) > 0:
		return errReported
	case kubeConfig != nil && kubeConfig.SecretRef == nil && kubeConfig.ConfigMapRef != nil:
		c.checkClusterLogin(ctx, o.Applier, o.role, kubeConfig.ConfigMapRef.Name)
		return errReported
	case suspended:
		c.add(Item{Level: Note, Object: o.Ref.String(), Message: "it is suspended, so it was not rendered, and the move leaves it alone"})
		return errReported
	}
	var access api.KustomizationSpec
	access.KubeConfig = kubeConfig
	o.target, err = c.Targets.For(ctx, o.Ref.Namespace, &access)
	if err != nil {
		c.addUnreadable(o, cmp.Or(c.whyUnreadable(ctx, o.Ref.Namespace, kubeConfig.SecretRef), err))
		return errReported
	}
	from := o.Source
	if release, isRelease := o.Object.(*api.HelmRelease); isRelease {
		from = controller.ChartOf(release)
	}
	o.artifact, err = c.sources.files(from)
	if errors.Is(err, errNoFiles) {
		why := " could not be fetched"
		if _, exists := c.sources.views[from]; !exists {
			why = " does not exist"
		}
		c.add(Item{Level: Unchecked, Object: o.Ref.String(), Message: "it was not rendered: " + from.String() + why})
		return errReported
	}
	return err
}

// whyUnreadable returns the error for a Secret that the caller may not read, and else nil.
func (c *checker) whyUnreadable(ctx context.Context, namespace string, secret *meta.SecretKeyReference) error {
	if secret == nil {
		return nil
	}
	if err := c.client().Get(ctx, client.ObjectKey{Namespace: namespace, Name: secret.Name}, &corev1.Secret{}); apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// addUnreadable tells an input that the caller may not read from one that serve could not read either.
func (c *checker) addUnreadable(o *owner, err error) {
	if apierrors.IsForbidden(err) {
		c.add(Item{Level: Unchecked, Object: o.Ref.String(), Message: "it was not rendered: " + err.Error(), Fix: "run preflight with the right to read it"})
		return
	}
	c.addFailure(o.Ref, o.Object, err.Error(), "")
}

// readData takes the values of a ConfigMap for secret if a Kustomization that decrypts has applied it. No log says more.
func (c *checker) readData(ctx context.Context, kind string, name client.ObjectKey) (map[string]stages.Variable, error) {
	data := map[string]stages.Variable{}
	if kind == controller.SecretKind {
		var secret corev1.Secret
		err := c.client().Get(ctx, name, &secret)
		for key, value := range secret.Data {
			data[key] = stages.Variable{Value: string(value)}
		}
		return data, err
	}
	var configMap corev1.ConfigMap
	err := c.client().Get(ctx, name, &configMap)
	parent, _ := kubeobj.ParentOf(&configMap)
	mayBeSecret := slices.ContainsFunc(c.cluster.Kustomizations, func(k api.Kustomization) bool {
		return client.ObjectKeyFromObject(&k) == parent && (k.Spec.Decryption != nil || k.Spec.PostBuild != nil)
	})
	for key, value := range configMap.Data {
		data[key] = stages.Variable{Value: value, Secret: mayBeSecret}
	}
	return data, err
}

// render takes an owner through the stages of serve, up to the gate.
func (c *checker) render(ctx context.Context, o *owner, spec stages.Spec, inputs *stages.Payloads) (*provenance.Run, *stages.Payloads, error) {
	work := stages.Work{Render: true, Chart: spec.Release != nil, Decrypt: spec.Kustomization.Decryption != nil}
	err := errors.Join(stages.SpecSlot.Put(ctx, inputs, spec), stages.SourceSlot.Put(ctx, inputs, sourcespec.Source{Artifact: &o.artifact}))
	if err != nil {
		return nil, nil, err
	}
	last, payloads, err := c.Previewer.Run(ctx, engine.Plan{Object: controller.KeyOf(o.Ref), Route: stages.Route(work), Inputs: inputs})
	if err != nil {
		return nil, nil, err
	}
	if last.Outcome != store.Succeeded {
		c.addRenderFailure(o, last)
		return nil, nil, errReported
	}
	run := &provenance.Run{Name: o.Ref.ObjectKey.String()}
	return run, payloads, run.Load(ctx, payloads)
}

// addRenderFailure tells a fault of the render from one of the caller's rights or network.
func (c *checker) addRenderFailure(o *owner, last store.Entry) {
	k, isKustomization := o.Object.(*api.Kustomization)
	readsOutside := stages.Describe(stages.Name(last.Stage)).Access != stages.NoAccess
	switch {
	case isKustomization && last.Stage == string(stages.Keys) && strings.Contains(last.Message, stages.NoLoginPrefix):
		account := cmp.Or(k.Spec.Decryption.ServiceAccountName, c.settings.Get(decryptionAccountFlag))
		if account == "" {
			c.locked(func() { c.needs.ownForSOPS = true })
		}
		c.addIdentity(o.Ref, o.role, "it was not rendered: it logs in to a key service", account)
	case readsOutside && (last.Reason == "" || last.Reason == helmspec.StateErrorReason):
		c.add(Item{Level: Unchecked, Object: o.Ref.String(), Message: "it was not rendered: " + last.Message})
	default:
		c.addFailure(o.Ref, o.Object, "its "+last.Stage+" stage fails: "+last.Message, "")
	}
}
