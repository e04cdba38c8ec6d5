package selector

import (
	"fmt"
	"regexp/syntax"

	"github.com/fluxcd/pkg/apis/kustomize"
)

// MaxPattern bounds the characters and operators of a regular expression, with its counted repeats written out.
// A match takes time in proportion to that.
const MaxPattern = 5000

// Check returns an error if a pattern of a target, which may be nil, is too large.
func Check(target *kustomize.Selector) error {
	if target == nil {
		return nil
	}
	for _, field := range []struct{ name, pattern string }{
		{"group", target.Group}, {"version", target.Version}, {"kind", target.Kind}, {"namespace", target.Namespace}, {"name", target.Name},
	} {
		if err := CheckPattern(field.pattern); err != nil {
			return fmt.Errorf("target.%s: %w", field.name, err)
		}
	}
	return nil
}

// CheckPattern returns an error if a regular expression is too large. It leaves errors of syntax to the compiler.
func CheckPattern(pattern string) error {
	parsed, malformed := syntax.Parse(pattern, syntax.Perl)
	if malformed == nil && sizeOf(parsed) > MaxPattern {
		return fmt.Errorf("a regular expression may have %d characters and operators at most, with its counted repeats written out", MaxPattern)
	}
	return nil
}

func sizeOf(pattern *syntax.Regexp) int {
	if pattern.Op == syntax.OpLiteral {
		return len(pattern.Rune)
	}
	size := 1
	for _, part := range pattern.Sub {
		size += sizeOf(part)
	}
	return size * max(1, pattern.Min, pattern.Max)
}
