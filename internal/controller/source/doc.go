// Package source reconciles GitRepositories and the other kinds of source, and
// gives their artifacts to the other controllers. A source's runs only fetch.
//
// Start at [Register] for the controllers, and at [Artifact] for their users.
package source
