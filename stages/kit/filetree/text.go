package filetree

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// Text returns a YAML file's bytes as UTF-8 with no byte order mark, and line
// feeds for line breaks. In any other form, kustomize reads only the first document.
func Text(content []byte) (string, error) {
	mayHaveBOM := len(content) > 0 && content[0] >= utf8.RuneSelf
	if !mayHaveBOM && !bytes.ContainsRune(content, '\r') {
		return string(content), nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}

// CheckYAML is [yamlpos.Check] for a file in any encoding, whose documents a parser holds all at once.
func CheckYAML(content []byte) error {
	text, _ := Text(content) // a parser stops where the decoder does
	if yamlpos.Items(text) > yamlpos.MaxItems {
		return yamlpos.ErrItems
	}
	return yamlpos.Check(text)
}
