package redact

import (
	"regexp"
	"strings"
)

// Pattern matches the texts that masked may stand for. It has a group for each mask.
func Pattern(masked string) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(masked), regexp.QuoteMeta(Mask), "(.+)") + "$")
}
