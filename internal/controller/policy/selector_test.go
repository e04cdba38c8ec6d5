package policy_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
)

func envIn(values string) string {
	return "selector: {matchExpressions: [{key: env, operator: In, values: [" + values + "]}]}"
}

func TestWhichSelectorsAreMistakes(t *testing.T) {
	objects := []metav1.Object{
		labelled("a", map[string]string{"env": "production"}), labelled("b", map[string]string{"env": "staging"}), labelled("c", map[string]string{"env": "ring-1"}),
	}
	for name, test := range map[string]struct {
		selector, working string
		want              string
		isTypo            bool
	}{
		"all":                             {selector: "selector: {}"},
		"a label that an object has":      {selector: envIn("production")},
		"a typo in the value":             {selector: "selector: {matchLabels: {env: prodution}}", want: "the nearest is env=production", isTypo: true},
		"a typo in the key":               {selector: "selector: {matchLabels: {evn: staging}}", want: "the nearest is env=staging", isTypo: true},
		"a typo in a key that must exist": {selector: "selector: {matchExpressions: [{key: Env, operator: Exists}]}", want: "none has the label Env,", isTypo: true},
		"an abbreviation":                 {selector: envIn("prod"), want: "the nearest is env=production", isTypo: true},
		"another label":                   {selector: "selector: {matchLabels: {tier: gold}}", want: "selects no Kustomization"},
		"a typo in one of two values":     {selector: envIn("production, stagign"), want: "the nearest is env=staging", isTypo: true},
		"a value of other clusters":       {selector: envIn("production, qa")},
		"another number":                  {selector: envIn("production, ring-2")},
		"an edit that drops a value":      {selector: envIn("production"), working: envIn("production, staging")},
		"an edit that adds a value":       {selector: envIn("production, qa"), working: envIn("production")},
		"an edit that garbles a value":    {selector: envIn("production, stg"), working: envIn("production, staging"), want: "no longer selects all that it did"},
		"an edit beside an unused value":  {selector: envIn("production, qa"), working: envIn("production, staging, qa")},
		"a typo in what it does not want": {selector: "selector: {matchExpressions: [{key: env, operator: NotIn, values: [stagign]}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			mistake := policy.JudgeSelector(&changepolicy.ChangePolicy{Spec: specOf(t, test.selector)}, specOf(t, test.working).Selector, objects)
			if test.want == "" {
				require.Nil(t, mistake)
				return
			}
			require.NotNil(t, mistake)
			require.Contains(t, mistake.Message, test.want)
			require.Equal(t, test.isTypo, mistake.IsTypo)
		})
	}
}

func TestAnEditReleasesNothingUntilItsSelectorWorks(t *testing.T) {
	all := []changepolicy.ChangePolicy{{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p", Generation: 2}, Spec: specOf(t, envIn("qa"))}}
	all[0].Status.Working = &changepolicy.WorkingSelector{Selector: *specOf(t, envIn("production")).Selector, Generation: 1}
	selected := labelled("app", map[string]string{"env": "production"})
	unlabelled := labelled("app", nil)
	set := policy.Select(all, selected, nil)
	require.True(t, set[0].ByEarlierSelector)
	require.True(t, policy.Select(all, unlabelled, []api.PolicyRef{{Name: "p", Generation: 1}})[0].ByEarlierLabels)

	all[0].Status.Working = &changepolicy.WorkingSelector{Selector: *all[0].Spec.Selector, Generation: 2}
	require.Empty(t, policy.Select(all, selected, set.Refs()))
	require.Empty(t, policy.Select(all, unlabelled, set.Refs()))
}
