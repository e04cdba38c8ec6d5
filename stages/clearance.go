package stages

// Clearance is what apply may do to objects that the run does not render, or
// that others render too. Objects are named by their inventory ids.
type Clearance struct {
	// Delete lists what may be pruned. Any other stale object stays in the inventory.
	Delete []string `json:"delete,omitempty"`
	// Unchanged lists the objects that the last apply sent as they are, and that no one
	// has touched since. They need no dry run.
	Unchanged []string `json:"unchanged,omitempty"`
	// Rivals has, for an object of the run, the namespace/name of each other
	// Kustomization that renders it. One that already owns it keeps it.
	Rivals map[string][]string `json:"rivals,omitempty"`
	// HelmReplaced says that Sluice reconciles the HelmReleases, so helm-controller and its CRD are not applied.
	HelmReplaced bool `json:"helmReplaced,omitempty"`
}
