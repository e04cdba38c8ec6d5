// Package sourcespec describes what the fetch stage is asked for and what it reports.
// Start at [Kinds], the table of source kinds, and at [Source].
package sourcespec
