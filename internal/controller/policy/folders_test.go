package policy_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

func TestFoldersMeantBy(t *testing.T) {
	tree := filetree.Tree{Files: []filetree.File{
		{Path: "apps/shop/a.yaml"},
		{Path: "clusters/prod-1/policies/review.yaml", HasPolicy: true},
		{Path: "infra/ruler/a.yaml"},
		{Path: "infra/rules/deep/freeze.yaml", HasPolicy: true},
	}}
	for dir, want := range map[string][]string{
		"":                           {"."},
		"./infra/ruler/":             {"infra/ruler"},
		"./infra/rulez":              {"infra/rules"},
		"Infra/rules":                {"infra/rules"},
		"./rules":                    {"infra/rules"},
		"repo/infra/rules":           {"infra/rules"},
		"clusters/prod-1/polices":    {"clusters/prod-1/policies"},
		"clusters/prod-1/policy":     {"clusters/prod-1/policies"},
		"clusters/policies":          {"clusters/prod-1/policies"},
		"clusters/prod-2/policies":   nil,
		"clusters/staging/policies":  nil,
		"apps/shoq":                  nil,
		"clusters/prod-1/monitoring": nil,
	} {
		require.Equal(t, want, policy.FoldersMeantBy(tree, dir), dir)
	}
}
