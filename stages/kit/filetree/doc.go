// Package filetree is the list of a source's files, with each file's content named by digest.
// Start at [Tree].
package filetree
