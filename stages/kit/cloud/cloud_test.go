package cloud

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRuleChoosesAnAccount(t *testing.T) {
	for name, test := range map[string]struct {
		rule                 Rule
		named, want, refusal string
	}{
		"the own identity":               {rule: Rule{OwnIdentity: true}},
		"which is not lent":              {rule: Rule{Accounts: true, OwnIdentityFlag: "--lend"}, refusal: "without --lend"},
		"a named account":                {rule: Rule{Accounts: true, DefaultAccount: "default", OwnIdentity: true}, named: "reader", want: "reader"},
		"the default outranks the own":   {rule: Rule{Accounts: true, DefaultAccount: "default", OwnIdentity: true}, want: "default"},
		"no fall back with the gate off": {rule: Rule{OwnIdentity: true}, named: "reader", refusal: "ObjectLevelWorkloadIdentity"},
	} {
		account, err := test.rule.Account(test.named)
		require.Equal(t, test.want, account, name)
		if test.refusal == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, test.refusal, name)
		}
	}
}

func TestTheOwnTokenGoesOnlyToTheCloud(t *testing.T) {
	for _, test := range []struct {
		of      service
		address string
		allowed bool
	}{
		{azureDevOps, "https://dev.azure.com/org/project/_git/repo", true},
		{azureDevOps, "https://org.visualstudio.com/repo", true},
		{azureDevOps, "http://dev.azure.com/org", false},
		{azureDevOps, "https://dev.azure.com.example.com/org", false},
		{azureStorage, "https://account.blob.core.windows.net", true},
		{azureStorage, "https://account.z1.blob.storage.azure.net", true},
		{azureStorage, "https://account.blob.core.windows.net.example.com", false},
		{awsRegistry, "https://123456789012.dkr.ecr.eu-west-1.amazonaws.com", true},
		{awsRegistry, "https://123456789012.dkr-ecr.us-gov-west-1.on.aws", true},
		{awsRegistry, "https://123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.com", false},
		{awsRegistry, "https://1.dkr.ecr.s3.amazonaws.com", false},
	} {
		address, err := url.Parse(test.address)
		require.NoError(t, err)
		require.Equal(t, test.allowed, Identity{}.checkAddress(test.of, address) == nil, test.address)
		require.NoError(t, Identity{Account: "reader"}.checkAddress(test.of, address), "a tenant's own token goes where the tenant says")
	}
}
