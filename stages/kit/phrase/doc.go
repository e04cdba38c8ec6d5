// Package phrase has the two text helpers that summaries and messages share.
package phrase
