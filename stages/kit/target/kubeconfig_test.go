package target

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// kubeconfig returns a file with more settings for its cluster and its user. The user "unused" is in no context.
func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, `
current-context: main
contexts: [{name: main, context: {cluster: main, user: main}}]
clusters: [{name: main, cluster: {server: "https://cluster.invalid", %s}}]
users: [{name: main, user: {%s}}, {name: unused, user: {tokenFile: token}}]
`, cluster, user)
}

func TestOnlyTheCurrentContextIsRead(t *testing.T) {
	config, err := parseKubeconfig(kubeconfig("", "token: sesame"))
	require.NoError(t, err)
	require.Equal(t, "https://cluster.invalid", config.Host)
	require.Equal(t, "sesame", config.BearerToken)
}

func TestRefusedKubeconfigs(t *testing.T) {
	for message, content := range map[string][]byte{
		"exec runs a command":                           kubeconfig("", "exec: {command: absent}"),
		"auth-provider runs a command":                  kubeconfig("", "auth-provider: {name: absent}"),
		"tokenFile reads a local file":                  kubeconfig("", "tokenFile: absent"),
		"client-certificate reads a local file":         kubeconfig("", "client-certificate: absent"),
		"client-key reads a local file":                 kubeconfig("", "client-key: absent"),
		"certificate-authority reads a local file":      kubeconfig("certificate-authority: absent", ""),
		"insecure-skip-tls-verify trusts any server":    kubeconfig("insecure-skip-tls-verify: true", ""),
		"it cannot be parsed":                           []byte("users: sesame"),
		"current-context must exist in order to minify": []byte("users: []"),
	} {
		t.Run(message, func(t *testing.T) {
			_, err := parseKubeconfig(content)
			require.EqualError(t, err, message)
		})
	}
}
