package reconciler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

func TestNextMasking(t *testing.T) {
	const name = "ConfigMap/team/a-sesame"
	digest := api.NameDigest(name)
	masked := map[string]string{digest: "ConfigMap/team/a-***"}
	none := map[string]string{}
	secret := redact.New("sesame")
	for title, test := range map[string]struct {
		before *api.Masking
		run    runSecrets
		want   api.Masking
	}{
		"the render has a secret in the name": {
			run:  runSecrets{holds: map[string]bool{name: true}, inNames: secret, applied: true},
			want: api.Masking{Names: masked, Holders: []string{digest}, Complete: true},
		},
		"the name only resembles a secret": {
			run:  runSecrets{holds: map[string]bool{name: false}, anywhere: secret},
			want: api.Masking{Names: none},
		},
		"the object is dropped, and the secret with it": {
			before: &api.Masking{Names: masked, Complete: true},
			run:    runSecrets{holds: map[string]bool{}},
			want:   api.Masking{Names: masked, Complete: true},
		},
		"an object that has held a secret may still have it": {
			before: &api.Masking{Holders: []string{digest, "gone"}},
			run:    runSecrets{holds: map[string]bool{name: false}},
			want:   api.Masking{Names: none, Holders: []string{digest}},
		},
		"only Flux has rendered the object": {
			run:  runSecrets{holds: map[string]bool{}, anywhere: secret},
			want: api.Masking{Names: masked, Holders: []string{digest}},
		},
	} {
		t.Run(title, func(t *testing.T) {
			require.Equal(t, test.want, *nextMasking(test.before, test.run, []string{name}, nil))
		})
	}
}

func TestMaskingAgainChangesNothing(t *testing.T) {
	const listed, unlisted = "ConfigMap/team/a-sesame", "ConfigMap/team/b-sesame"
	planned := &api.Deletions{Groups: []api.DeletionGroup{{DeletionFate: api.DeletionFate{State: api.DeletionHeld}, Objects: []string{listed, unlisted, "Service/team/c"}}}}
	first := nextMasking(nil, runSecrets{anywhere: redact.New("sesame")}, []string{listed}, planned)
	shown := planned.Masked(first, nil)
	require.Equal(t, []string{"ConfigMap/team/a-***", "ConfigMap/team/b-***", "Service/team/c"}, shown.Groups[0].Objects)
	require.Equal(t, planned.Fates(), shown.Fates())
	for _, deletions := range []*api.Deletions{planned, shown} {
		again := nextMasking(first, runSecrets{}, []string{listed}, deletions)
		require.Equal(t, first, again)
		require.Equal(t, shown, deletions.Masked(again, nil))
	}
	require.Equal(t, []string{"sesame"}, maskedParts(first, []string{listed}))
}
