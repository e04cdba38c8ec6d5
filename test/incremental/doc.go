// Package incremental tests that what a render takes over from earlier ones,
// whole or base by base, is what a cold render gives.
package incremental
