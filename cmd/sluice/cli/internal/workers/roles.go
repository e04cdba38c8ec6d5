package workers

import (
	"slices"

	"github.com/sluice-gitops/sluice/stages"
)

// ControllerRole is the role of the controllers, which start runs and write statuses.
// Every other role comes from the table of stages, or is the name of a plug-in.
const ControllerRole = "watch"

// Roles are values of --stages.
type Roles []string

// AllRoles returns the roles of a process that does all the work.
func AllRoles(plugins []stages.Name) Roles {
	roles := Roles{ControllerRole}
	for _, name := range stages.Roles(plugins) {
		roles = append(roles, string(name))
	}
	return roles
}

// Has reports whether role is one of r.
func (r Roles) Has(role stages.Name) bool { return slices.Contains(r, string(role)) }

// Access returns the most that any of the roles needs of the cluster.
func (r Roles) Access() stages.Access {
	if r.Has(ControllerRole) {
		return stages.TargetAccess
	}
	access := stages.NoAccess
	for _, stage := range stages.Builtins() {
		if r.Has(stage.Role) {
			access = max(access, stage.Access)
		}
	}
	return access
}

// QueueNames returns the stages that have a worker, and therefore a queue.
func QueueNames(plugins []stages.Name) []string {
	var names []string
	for _, name := range stages.All(plugins) {
		if stages.Describe(name).Role != "" {
			names = append(names, string(name))
		}
	}
	return names
}
