package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

type demo struct {
	out        io.Writer
	cluster    *controlplane.ControlPlane
	repository *gitserver.Repository
	sluice     program.Program
	dataDir    string

	shop api.Kustomization
}

func (d *demo) play(ctx context.Context) error {
	if err := d.bootstrap(ctx); err != nil {
		return err
	}
	for _, change := range []gitserver.Change{
		{Message: "Open the shop", Files: map[string]string{"greeting.yaml": configMap("greeting", "hello"), "banner.yaml": configMap("banner", "opening soon")}},
		{Message: "Greet the world, and drop the banner", Files: map[string]string{"greeting.yaml": configMap("greeting", "hello, world")}, Delete: []string{"banner.yaml"}},
	} {
		if err := d.deliver(ctx, change); err != nil {
			return err
		}
	}
	run := d.shop.Status.LastFinishedRun
	fmt.Fprintf(d.out, "\n==> sluice log %s\n", run)
	output, err := d.sluice.Run(ctx, "log", "--data-dir", d.dataDir, run)
	for line := range strings.Lines(output) {
		fmt.Fprintln(d.out, strings.TrimRight("    "+line, " \n"))
	}
	return err
}

// bootstrap creates the two objects that a Flux user already has.
func (d *demo) bootstrap(ctx context.Context) error {
	name := metav1.ObjectMeta{Namespace: "default", Name: "shop"}
	d.shop = api.Kustomization{ObjectMeta: name}
	d.shop.Spec.KustomizationSpec = kustomizev1.KustomizationSpec{
		SourceRef:       kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: name.Name},
		Interval:        metav1.Duration{Duration: time.Hour},
		TargetNamespace: name.Namespace,
		Prune:           true,
		Wait:            true,
	}
	if err := d.cluster.Client.Create(ctx, &d.shop); err != nil {
		return err
	}
	return d.cluster.Client.Create(ctx, &sourcev1.GitRepository{ObjectMeta: name, Spec: sourcev1.GitRepositorySpec{
		URL:       d.repository.URL,
		Reference: &sourcev1.GitRepositoryRef{Branch: gitserver.DefaultBranch},
		Interval:  metav1.Duration{Duration: time.Second},
	}})
}

// deliver commits change, and shows the cluster once it has arrived.
func (d *demo) deliver(ctx context.Context, change gitserver.Change) error {
	hash, err := d.repository.Commit(change)
	if err != nil {
		return err
	}
	fmt.Fprintf(d.out, "\n==> Commit %.7s: %s\n", hash, change.Message)
	if err := d.cluster.Await(ctx, &d.shop, func() bool { return strings.HasSuffix(d.shop.Status.LastAppliedRevision, hash) }); err != nil {
		return fmt.Errorf("%w: its conditions are %+v", err, d.shop.Status.Conditions)
	}
	ready := apimeta.FindStatusCondition(d.shop.Status.Conditions, meta.ReadyCondition)
	fmt.Fprintf(d.out, "    %-20s Ready=%s  %s\n", "Kustomization/shop", ready.Status, strings.Replace(ready.Message, hash, hash[:7], 1))
	var arrived corev1.ConfigMapList
	if err := d.cluster.Client.List(ctx, &arrived, client.InNamespace(d.shop.Namespace)); err != nil {
		return err
	}
	for _, object := range arrived.Items {
		fmt.Fprintf(d.out, "    %-20s text: %s\n", "ConfigMap/"+object.Name, object.Data["text"])
	}
	return nil
}

func configMap(name, text string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  text: %s\n", name, text)
}
