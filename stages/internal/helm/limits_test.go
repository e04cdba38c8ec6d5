package helm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

func TestFunctionsRefuseAHugeResult(t *testing.T) {
	doubling := func(call string) string {
		return `{{ $a := "\"" }}{{ range until 40 }}{{ $a = ` + call + ` }}{{ end }}`
	}
	for text, want := range map[string]string{
		doubling(`printf "%s%s" $a $a`):                                          "8 MiB",
		doubling(`cat $a $a`):                                                    "8 MiB",
		doubling(`list $a $a | join ""`):                                         "8 MiB",
		`{{ repeat 2000000000 "x" }}`:                                            "8 MiB",
		`{{ indent 2000000000 "x" }}`:                                            "8 MiB",
		`{{ $a := repeat 100000 "x" }}{{ replace "x" $a $a }}`:                   "8 MiB",
		`{{ until -2000000000 }}`:                                                "1000000 entries",
		`{{ untilStep 0 -2000000000 -2 }}`:                                       "1000000 entries",
		`{{ seq 2000000000 }}`:                                                   "1000000 entries",
		`{{ seq 2000000000 1 }}`:                                                 "1000000 entries",
		`{{ $a := list 1 }}{{ range until 40 }}{{ $a = concat $a $a }}{{ end }}`: "1000000 entries",
	} {
		_, err := execute(t, Playback(helmspec.Answers{}), text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestLimitedFunctionsKeepTheirResults(t *testing.T) {
	text, err := execute(t, Playback(helmspec.Answers{}),
		`{{ untilStep 0 2000000000 -1 }} {{ untilStep 0 2000000000 1000000000 }} {{ seq 3 1 }} {{ print nil 1 "a" }} {{ quote nil }}|{{ concat }} {{ toString nil }}`)
	require.NoError(t, err)
	require.Equal(t, "[] [0 1000000000] 3 2 1 <nil> 1a |[] <nil>", text)
}

func TestShortenKeepsBothEndsOfALongChain(t *testing.T) {
	const call = ": error calling include: a.yaml:1"
	short := "b.yaml:2" + strings.Repeat(call, 10) + ": no"
	require.Equal(t, short, shorten(short))
	require.Equal(t, "b.yaml:2"+call+": (997 more calls)"+call+call+": no", shorten("b.yaml:2"+strings.Repeat(call, 1000)+": no"))
}
