package resolve_test

import (
	"errors"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
)

func TestValues(t *testing.T) {
	forbidden := errors.New("forbidden")
	reads := map[string]int{}
	read := func(_, name string) (map[string]stages.Variable, bool, error) {
		reads[name]++
		switch name {
		case "absent":
			return nil, false, nil
		case "forbidden":
			return nil, false, forbidden
		}
		return map[string]stages.Variable{"values.yaml": {Value: "a: 1"}, "binary": {Value: "\xff"}, "encrypted": {Unknown: true}}, true, nil
	}
	texts, unresolved := resolve.Values([]helmv2.ValuesReference{
		0: {Kind: "ConfigMap", Name: "plain"},
		1: {Kind: "Secret", Name: "secret"},
		2: {Kind: "ConfigMap", Name: "absent", Optional: true},
		3: {Kind: "ConfigMap", Name: "plain", ValuesKey: "other", Optional: true},
		4: {Kind: "ConfigMap", Name: "absent"},
		5: {Kind: "ConfigMap", Name: "plain", ValuesKey: "other"},
		6: {Kind: "Secret", Name: "secret", ValuesKey: "binary", Optional: true},
		7: {Kind: "Secret", Name: "secret", ValuesKey: "encrypted"},
		8: {Kind: "Secret", Name: "forbidden", Optional: true},
	}, read)
	require.Equal(t, []stages.ValuesText{{Index: 0, Text: "a: 1"}, {Index: 1, Text: "a: 1", Secret: true}}, texts)
	require.Equal(t, []resolve.Unresolved{
		{Index: 4, Err: resolve.ErrNoObject}, {Index: 5, Err: resolve.ErrNoKey}, {Index: 6, Err: resolve.ErrNotText},
		{Index: 7, Err: resolve.ErrUnknownValue}, {Index: 8, Err: forbidden},
	}, unresolved)
	require.Equal(t, map[string]int{"plain": 1, "secret": 1, "absent": 1, "forbidden": 1}, reads)
}
