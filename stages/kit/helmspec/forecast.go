package helmspec

// Forecast is what Helm would delete in a run, going by its records. Objects are named by their inventory ids.
// It leaves out the objects that Helm keeps, and lists nothing for a run that neither upgrades nor uninstalls.
type Forecast struct {
	// Upgraded lists the objects that an upgrade deletes unless the run renders them.
	Upgraded []string `json:"upgraded,omitempty"`
	// Uninstalled lists the objects of a release that the spec no longer asks for. They go whatever the run renders.
	Uninstalled []string `json:"uninstalled,omitempty"`
	// Stranded lists the objects that only failed revisions created. Helm's upgrade forgets them.
	Stranded []string `json:"stranded,omitempty"`
	// TakenOver lists the objects that only failed revisions have, and that were there before.
	TakenOver []string `json:"takenOver,omitempty"`
	// Hooks lists the live objects that hold data and were hooks of the last revision. Helm deletes one to run it again.
	Hooks []string `json:"hooks,omitempty"`
	// Due says that the run installs or upgrades the release, which is not in sync.
	Due bool `json:"due,omitempty"`
	// Revision and Upgrade are those of the [Setting] that the next install or upgrade has.
	Revision int  `json:"revision,omitempty"`
	Upgrade  bool `json:"upgrade,omitempty"`
	// OutOf counts the objects of those releases, with the ones that Helm keeps.
	OutOf int `json:"outOf,omitempty"`
}
