package filetree

import (
	"bytes"
	"regexp"
)

// policyKind also matches the kind in the wrong case or the plural. The gate holds changes for such a policy too.
var policyKind = regexp.MustCompile(`\bkind["']?\s*:\s*["']?[Cc]hange[Pp]olic(y|ies)\b`)

// HasPolicy returns what [File.HasPolicy] must say of a file's content, which need not be valid YAML.
func HasPolicy(content []byte) bool {
	if isUTF16 := bytes.HasPrefix(content, []byte{0xff, 0xfe}) || bytes.HasPrefix(content, []byte{0xfe, 0xff}); isUTF16 {
		text, _ := Text(content) // bytes that are not text name nothing
		content = []byte(text)
	}
	if !bytes.Contains(content, []byte("hangePolic")) && !bytes.Contains(content, []byte("hangepolic")) {
		return false
	}
	// The CRD names the kind too, beside that of its list.
	return len(policyKind.FindAllIndex(content, -1)) > bytes.Count(content, []byte("ChangePolicyList"))
}
