package filetree_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

func TestWhichFilesHaveAPolicy(t *testing.T) {
	crd, err := os.ReadFile("../../../deploy/crds/changepolicies.sluice.gitops.yaml")
	require.NoError(t, err)
	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("kind: ChangePolicy\r\n")
	require.NoError(t, err)
	for content, want := range map[string]bool{
		inUTF16:                                   true,
		"kind: ChangePolicy\n":                    true,
		"kind: Changepolicy\n":                    true,
		`{"kind":"ChangePolicy"}`:                 true,
		"{kind: 'ChangePolicy', spec: {":          true,
		"# A ChangePolicy holds this.\nkind: Job": false,
		string(crd):                               false,
		string(crd) + "---\nkind: ChangePolicy":   true,
	} {
		require.Equal(t, want, filetree.HasPolicy([]byte(content)), content)
	}
}
