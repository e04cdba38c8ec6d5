package redact

import "regexp"

// denial matches how the API server introduces the words of an admission webhook or policy, and all after that.
var denial = regexp.MustCompile(`(?s)(denied (?:the )?request): .*`)

// WithoutDenial cuts an error about a Secret where an admission webhook or policy starts to speak. It sees the
// Secret's old and new data, and may quote either in any encoding.
func WithoutDenial(text string) string {
	return denial.ReplaceAllString(text, "$1, in words that may quote the Secret's data")
}
