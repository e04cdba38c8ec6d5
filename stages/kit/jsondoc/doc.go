// Package jsondoc compares and edits decoded JSON documents, and names their fields by JSON pointer.
// Start at [Diff].
package jsondoc
