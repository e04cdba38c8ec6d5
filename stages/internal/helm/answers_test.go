package helm

import (
	"errors"
	"strings"
	"testing"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

func execute(t *testing.T, script *Script, text string) (string, error) {
	t.Helper()
	parsed, err := template.New("").Funcs(sprig.TxtFuncMap()).Funcs(script.Functions()).Parse(text)
	require.NoError(t, err)
	var output strings.Builder
	err = parsed.Execute(&output, nil)
	return output.String(), err
}

func TestPlaybackRepeatsEveryVolatileFunction(t *testing.T) {
	const text = `{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 1 $key }}{{ $key }} {{ $ca.Cert }}
{{ (genSignedCertWithKey "a" nil (list "a") 1 $ca $key).Cert }} {{ (genSelfSignedCertWithKey "a" nil nil 1 $key).Cert }}
{{ now }} {{ now | date "15:04:05.000000" }} {{ ago now }} {{ durationRound now }} {{ htmlDate now }} {{ toDate "2006" "2020" }}
{{ randAlpha 9 }} {{ randAlphaNum 9 }} {{ randAscii 9 }} {{ randNumeric 9 }} {{ randBytes 9 }} {{ randInt 0 1000000 }}
{{ uuidv4 }} {{ shuffle "abcdefghij" }} {{ encryptAES "key" "text" }}
{{ $many := dict "a" 1 "b" 2 "c" 3 "d" 4 "e" 5 "f" 6 "g" 7 "h" 8 "i" 9 }}{{ keys $many }} {{ values $many }}`
	recording := Recording(helmspec.Setting{}, nil, nil)
	first, err := execute(t, recording, text)
	require.NoError(t, err)
	again, err := execute(t, Playback(recording.Answers), text)
	require.NoError(t, err)
	require.Equal(t, first, again)
	fresh, err := execute(t, Recording(helmspec.Setting{}, nil, nil), text)
	require.NoError(t, err)
	require.NotEqual(t, first, fresh)
}

func TestAllThatSprigCallsUnrepeatableIsRecorded(t *testing.T) {
	recorded, hermetic := Playback(helmspec.Answers{}).Functions(), sprig.HermeticTxtFuncMap()
	// Helm takes the first three away, and the others only add a duration to a time that they are given.
	harmless := []string{"env", "expandenv", "getHostByName", "dateModify", "date_modify"}
	for name := range sprig.TxtFuncMap() {
		if hermetic[name] == nil && recorded[name] == nil || strings.HasPrefix(name, "gen") && recorded[name] == nil {
			require.Contains(t, harmless, name)
		}
	}
}

func TestEarlierAnswersStandWhereTheSameIsAsked(t *testing.T) {
	first := Recording(helmspec.Setting{}, nil, nil)
	before, err := execute(t, first, `{{ randAlpha 8 }} {{ randAlpha 9 }}`)
	require.NoError(t, err)
	after, err := execute(t, Recording(helmspec.Setting{}, nil, first.Answers.Volatile), `{{ randAlpha 7 }} {{ randAlpha 9 }}`)
	require.NoError(t, err)
	require.Len(t, strings.Fields(after)[0], 7)
	require.Equal(t, strings.Fields(before)[1], strings.Fields(after)[1])
}

func TestLookupIsAskedOnceAndPlayedBack(t *testing.T) {
	asked := 0
	recording := Recording(helmspec.Setting{}, func(_, _, _, name string) (map[string]any, error) {
		if asked++; name == "denied" {
			return nil, errors.New("forbidden")
		}
		return map[string]any{"kind": "Secret", "count": int64(10_000_000), "data": map[string]any{"password": "aHVudGVyMg=="}}, nil
	}, nil)
	const text = `{{ (lookup "v1" "Secret" "a" "b").count }} {{ (lookup "v1" "Secret" "a" "b").data.password }}{{ lookup "v1" "Secret" "a" "denied" }}`
	for _, script := range []func() *Script{func() *Script { return recording }, func() *Script { return Playback(recording.Answers) }} {
		output, err := execute(t, script(), text)
		require.Equal(t, "10000000 aHVudGVyMg==", output)
		require.ErrorContains(t, err, "forbidden")
		require.Equal(t, 2, asked)
	}
	require.Contains(t, recording.Answers.Secrets(), "hunter2")
}
