package helmspec

// Forecast is what Helm would delete in a run, going by its records. Objects are named by their inventory ids.
// It leaves out the objects that Helm keeps, and is zero for a run that neither upgrades nor uninstalls.
type Forecast struct {
	// Upgraded lists the objects that an upgrade deletes unless the run renders them.
	Upgraded []string `json:"upgraded,omitempty"`
	// Uninstalled lists the objects of a release that the spec no longer asks for. They go whatever the run renders.
	Uninstalled []string `json:"uninstalled,omitempty"`
	// OutOf counts the objects of those releases, with the ones that Helm keeps.
	OutOf int `json:"outOf,omitempty"`
}
