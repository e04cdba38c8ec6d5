package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/changepolicy"
)

// measurePolicy compares a commit to the base with one under a ChangePolicy that holds nothing.
func (b *bench) measurePolicy(ctx context.Context) error {
	return b.withFleet(ctx, b.size, b.startSluice, func(c *cluster, running controllers) error {
		names := appNames(b.size)
		commit := func(text string) (cost, error) {
			if err := running.rest(); err != nil {
				return cost{}, err
			}
			return c.costOf(ctx, running, func() (seconds, error) { return c.push(ctx, names, "base/config.yaml", configMap("web", text)) })
		}
		if _, err := c.createAll(ctx, names); err != nil {
			return err
		}
		without, err := commit("second")
		if err != nil {
			return err
		}
		err = c.Client.Create(ctx, &changepolicy.ChangePolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "all"},
			Spec:       changepolicy.Spec{Selector: &metav1.LabelSelector{}, RollbackOnFailure: true},
		})
		if err != nil {
			return err
		}
		with, err := commit("third")
		compare(&b.table, fmt.Sprintf("a commit to the base of %d", b.size), without.took, with.took, "under a ChangePolicy")
		b.note("without a policy", without.String())
		b.note("under a policy", with.String())
		return err
	})
}
