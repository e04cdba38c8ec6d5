package keys

import (
	"testing"

	"github.com/getsops/sops/v3/hcvault"
	"github.com/stretchr/testify/require"
)

// The tests in this file compare texts, and send nothing.

func TestWhichVaultGetsTheToken(t *testing.T) {
	const ours = "https://vault.example"
	for name, test := range map[string]struct {
		address, entry, variable, allowlist, engine string
		podsToken, allowed                          bool
	}{
		"nobody names one":              {address: ours},
		"the entry names it":            {address: ours, entry: "https://a.example\n" + ours + "/\n", allowed: true},
		"the variable names it":         {address: ours + "/", variable: ours, allowed: true},
		"the allowlist names it":        {address: ours, allowlist: "https://a.example, " + ours, podsToken: true, allowed: true},
		"the allowlist allows all":      {address: ours, allowlist: "all", allowed: true},
		"the entry names all":           {address: ours, entry: "all"},
		"the entry names a scheme":      {address: ours, entry: "https://"},
		"the entry and the pod's token": {address: ours, entry: ours, podsToken: true},
		"a longer host":                 {address: ours + ".example", entry: ours},
		"the named host as a user":      {address: ours + "@a.example", entry: ours},
		"without TLS":                   {address: "http://vault.example", entry: ours},
		"a path out of the engine":      {address: ours, entry: ours, engine: "sops/../auth"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("VAULT_ADDR", test.variable)
			t.Setenv(hcvault.SopsHCVaultAllowlist, test.allowlist)
			err := checkVault(hcvault.NewMasterKey(test.address, test.engine, "team"), map[string][]byte{vaultAddressEntry: []byte(test.entry)}, !test.podsToken)
			require.Equal(t, test.allowed, err == nil, err)
		})
	}
}

func TestWhichAzureVaultGetsAToken(t *testing.T) {
	require.NoError(t, checkAzure("https://team.vault.azure.net/", ""))
	require.NoError(t, checkAzure("https://team.managedhsm.usgovcloudapi.net:443", ""))
	require.NoError(t, checkAzure("https://stack.example", namedAzureVault("{clientSecret: a, vaultUrl: 'https://stack.example'}")))
	require.Error(t, checkAzure("https://stack.example", namedAzureVault("{clientId: pod, vaultUrl: 'https://stack.example'}")))
	for _, address := range []string{"https://a.example", "https://team.vault.azure.net.example", "https://team.vault.azure.net@a.example", "http://team.vault.azure.net"} {
		require.ErrorContains(t, checkAzure(address, ""), "no token is sent to "+address)
	}
}

func TestAnAWSRegionIsNoOtherHost(t *testing.T) {
	for region, allowed := range map[string]bool{"eu-west-1": true, "us-gov-east-1": true, "eusc-de-east-1": true, "s3": false, "a.execute-api.eu-west-1": false} {
		require.Equal(t, allowed, checkAWS("arn:aws:kms:"+region+":111122223333:alias/team") == nil, region)
	}
}
