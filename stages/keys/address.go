package keys

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/getsops/sops/v3/hcvault"
)

// An encrypted file names the address of its key service, and anyone who can commit can write that file.
// The checks here keep a credential from going to an address that its owner has not named.

// vaultAddressEntry lists the addresses to which the token of [vaultEntry] may go.
const vaultAddressEntry = "sops.vault-address"

// checkVault allows the operator's addresses for any token, and the keyring's only for the keyring's own token.
func checkVault(master *hcvault.MasterKey, entries map[string][]byte, isKeyringToken bool) error {
	if err := checkVaultPath(master); err != nil {
		return err
	}
	allowlist := os.Getenv(hcvault.SopsHCVaultAllowlist)
	named := os.Getenv("VAULT_ADDR") + "," + allowlist
	fix := "set $VAULT_ADDR to it in Sluice's environment, or add it to $" + hcvault.SopsHCVaultAllowlist
	if isKeyringToken {
		named += "," + string(entries[vaultAddressEntry])
		fix = "add it to the entry " + vaultAddressEntry + " beside " + vaultEntry
	}
	if allowlist == hcvault.AllowlistAllHosts || isListed(master.VaultAddress, named) {
		return nil
	}
	return fmt.Errorf("the token is not sent to %s, which only the file names: if that is your Vault, %s", master.VaultAddress, fix)
}

func checkVaultPath(master *hcvault.MasterKey) error {
	if slices.Contains(strings.Split(master.EnginePath+"/"+master.KeyName, "/"), "..") {
		return errors.New("its path leaves the transit engine")
	}
	return nil
}

// isListed reports whether address is one of a list, with commas or spaces between, or is a path below one.
func isListed(address, list string) bool {
	allowed := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return slices.ContainsFunc(allowed, func(prefix string) bool {
		hasHost := strings.Contains(strings.TrimRight(prefix, "/"), "://")
		return hasHost && strings.HasPrefix(address+"/", strings.TrimSuffix(prefix, "/")+"/")
	})
}

// azureHost matches the Key Vaults and managed HSMs of Azure's public, Chinese and US government clouds.
var azureHost = regexp.MustCompile(`(?i)^[a-z0-9.-]+\.(vault|managedhsm)\.(azure\.net|azure\.cn|usgovcloudapi\.net)$`)

// checkAzure allows Azure's own hosts, and the named ones. The SDK would get a token for whatever parent domain the host asks for.
func checkAzure(address, named string) error {
	parsed, err := url.Parse(address)
	isAzure := err == nil && parsed.Scheme == "https" && azureHost.MatchString(parsed.Hostname())
	if isAzure || isListed(address, named) {
		return nil
	}
	return fmt.Errorf("no token is sent to %s, which is not in a Key Vault domain of Azure: if that is your vault, give it as vaultUrl in %s, "+
		"with clientSecret or clientCertificate", address, azureEntry)
}

var awsKey = regexp.MustCompile(`^arn:aws[a-z-]*:kms:[a-z]+(-[a-z]+)+-[0-9]+:[0-9]+:(key|alias)/[^:]+$`)

// checkAWS allows only a region's name as the region. The SDK puts it in a host name, and other
// hosts below amazonaws.com belong to AWS' customers.
func checkAWS(arn string) error {
	if !awsKey.MatchString(arn) {
		return errors.New("it is no ARN of a key in an AWS region")
	}
	return nil
}
