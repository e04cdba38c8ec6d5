// Package redact masks secrets in text. Start at [Redactor].
package redact
