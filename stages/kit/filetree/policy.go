package filetree

import (
	"bytes"
	"regexp"
)

var policyKind = regexp.MustCompile(`\bkind["']?\s*:\s*["']?ChangePolicy\b`)

// HasPolicy returns what [File.HasPolicy] must say of a file's content, which need not be valid YAML.
func HasPolicy(content []byte) bool {
	if !bytes.Contains(content, []byte("ChangePolicy")) {
		return false
	}
	// The CRD names the kind too, beside that of its list.
	return len(policyKind.FindAllIndex(content, -1)) > bytes.Count(content, []byte("ChangePolicyList"))
}
