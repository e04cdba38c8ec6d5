package kustomize

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// sort orders the objects if the root's sortOptions ask for it. Kustomize does
// not export the transformer for this.
func (r *Render) sort() error {
	options := r.root.Kustomization.SortOptions
	at := r.root.place("sortOptions")
	switch {
	case options == nil:
		return nil
	case options.Order == types.FIFOSortOrder && options.LegacySortOptions == nil:
		return nil
	case options.Order == types.FIFOSortOrder:
		return at.wrap(errors.New("legacySortOptions needs order: legacy"))
	case options.Order != types.LegacySortOrder:
		return at.wrap(errors.New("order must be fifo or legacy"))
	}
	ranks := kindRanks(cmp.Or(options.LegacySortOptions, legacyOrder()))
	slices.SortFunc(r.acc.objects, func(a, b *object) int {
		byType := strings.Compare(typeOrder(a), typeOrder(b))
		bothNamespaces := a.key.kind == types.NamespaceKind && b.key.kind == types.NamespaceKind
		eitherIsCore := a.key.group == "" || b.key.group == ""
		if bothNamespaces && eitherIsCore {
			byType = -byType // the core Namespace sorts before a Namespace kind of any other group
		}
		return cmp.Or(cmp.Compare(ranks[a.key.kind], ranks[b.key.kind]), byType, strings.Compare(nameOrder(a), nameOrder(b)))
	})
	return nil
}

func legacyOrder() *types.LegacySortOptions {
	return &types.LegacySortOptions{
		OrderFirst: strings.Fields(`Namespace ResourceQuota StorageClass CustomResourceDefinition ServiceAccount
			PodSecurityPolicy Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap Secret Endpoints Service
			LimitRange PriorityClass PersistentVolume PersistentVolumeClaim Deployment StatefulSet CronJob PodDisruptionBudget`),
		OrderLast: []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"},
	}
}

// kindRanks is negative for the kinds that go first, and positive for the last.
func kindRanks(order *types.LegacySortOptions) map[string]int {
	ranks := map[string]int{}
	for i, kind := range order.OrderFirst {
		ranks[kind] = i - len(order.OrderFirst)
	}
	for i, kind := range order.OrderLast {
		ranks[kind] = i + 1
	}
	return ranks
}

// In both orders, a missing part sorts last.

func typeOrder(o *object) string {
	return cmp.Or(o.key.group, "~G") + "_" + cmp.Or(o.key.version, "~V") + "_" + o.key.kind
}

func nameOrder(o *object) string { return cmp.Or(o.res.GetNamespace(), "~X") + "|" + o.key.name }
