package preflight

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/fluxflags"
)

// Scope says which of Flux's controllers Sluice is to replace, beside kustomize-controller.
type Scope struct {
	// FluxSources keeps source-controller.
	FluxSources bool
	// Helm replaces helm-controller.
	Helm bool
}

func (s Scope) replaces(role string) bool {
	return role == kustomizeRole || (role == sourceRole && !s.FluxSources) || (role == helmRole && s.Helm)
}

// Settings are the flags of serve that carry the controllers' behaviour over.
type Settings struct {
	Scope
	Gates fluxflags.Gates
	// Flags has the values of all other flags, by name.
	Flags map[string][]string
	// Items are the flags that cannot be carried over.
	Items []Item
}

// The flags that preflight itself goes by.
const (
	accountFlag           = "default-service-account"
	sourceAccountFlag     = "default-source-service-account"
	decryptionAccountFlag = "default-decryption-service-account"
	kubeConfigAccountFlag = "default-kubeconfig-service-account"
	selectorFlag          = "watch-label-selector"
	ageSecretFlag         = "sops-age-secret"
	vaultConfigFlag       = "sops-vault-configmap"
	eventsFlag            = "events-addr"
	crossNamespaceFlag    = "no-cross-namespace-refs"
	overrideManagerFlag   = "override-manager"
	remoteBasesFlag       = "no-remote-bases"
)

// Get returns a flag's value, or "".
func (s Settings) Get(name string) string { return strings.Join(s.Flags[name], ",") }

// AgeSecret returns the name of the Secret, in Flux's namespace, with the default age keys.
func (s Settings) AgeSecret() string { return s.Get(ageSecretFlag) }

func (s Settings) isOn(name string) bool { return s.Get(name) == "true" }

// Args returns the settings as arguments of serve.
func (s Settings) Args() []string {
	args := []string{}
	if s.Helm {
		args = append(args, "--helm")
	}
	if s.FluxSources {
		args = append(args, "--flux-sources")
	}
	if gates := s.Gates.String(); gates != "" {
		args = append(args, "--feature-gates="+gates)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Flags)) {
		for _, value := range s.Flags[name] {
			args = append(args, strings.TrimSuffix("--"+name+"="+value, "=true"))
		}
	}
	return args
}

// Translate turns the flags of the controllers that scope replaces into one set for serve.
func Translate(controllers []Controller, scope Scope) Settings {
	s := Settings{Scope: scope, Flags: map[string][]string{}}
	replaced := slices.DeleteFunc(slices.Clone(controllers), func(c Controller) bool { return !scope.replaces(c.Role) })
	appliers := slices.DeleteFunc(slices.Clone(replaced), func(c Controller) bool { return c.Role == sourceRole })
	sources := slices.DeleteFunc(slices.Clone(replaced), func(c Controller) bool { return c.Role != sourceRole })
	for _, controller := range replaced {
		for _, name := range slices.Sorted(maps.Keys(controller.Flags)) {
			s.carry(controller, name)
		}
	}
	s.carryAgreed(appliers, accountFlag, accountFlag)
	s.carryAgreed(appliers, kubeConfigAccountFlag, kubeConfigAccountFlag)
	s.carryAgreed(sources, accountFlag, sourceAccountFlag)
	if s.Gates.WorkloadIdentity && s.Get(accountFlag) != "" && s.Flags[sourceAccountFlag] == nil {
		s.Flags[sourceAccountFlag] = []string{""} // serve would give sources that account too
	}
	s.carrySelector(replaced)
	return s
}

func (s *Settings) carry(from Controller, name string) {
	value := from.flag(name)
	switch name {
	case "feature-gates":
		for pair := range strings.SplitSeq(strings.Join(from.Flags[name], ","), ",") {
			s.carryGate(from, pair)
		}
	case crossNamespaceFlag, remoteBasesFlag: // if one controller has it, all objects get it, and those that it stops are reported
		if on, _ := strconv.ParseBool(value); on {
			s.Flags[name] = []string{"true"}
		}
	case overrideManagerFlag:
		if from.Role == kustomizeRole {
			s.Flags[name] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Flags[name], from.Flags[name]))))
		}
	case "custom-apply-stage-kinds", "ssh-kex-algos", "ssh-hostkey-algos", ageSecretFlag, vaultConfigFlag, decryptionAccountFlag:
		s.setOnce(from, name, strings.Join(from.Flags[name], ","))
	case eventsFlag:
		if value != "" {
			s.Flags[name] = []string{qualified(value, from.Namespace)}
		}
	case "concurrent":
		s.Items = append(s.Items, Item{Level: Note, Object: from.String(), Message: "--concurrent=" + value + " is not carried over: Sluice works on as many objects as cores and memory allow",
			Fix: "if it was meant as a limit, pass it to serve"})
	case accountFlag, kubeConfigAccountFlag, selectorFlag: // these need all controllers at once
	case "log-level", "storage-addr", "storage-adv-addr", "leader-election-lease-duration": // these are the installation's own
	default:
		s.checkForeign(from, name, value)
	}
}

const removeFirst = "remove it from the controller first, and see that nothing depends on it"

func (s *Settings) carryGate(from Controller, pair string) {
	name, _, _ := strings.Cut(strings.TrimSpace(pair), "=")
	_, isForeign := fluxflags.Find(fluxflags.ForeignGates(), name)
	switch err := s.Gates.Set(pair); {
	case err != nil && isForeign:
		s.Items = append(s.Items, Item{Level: Blocker, Object: from.String(), Message: "the feature gate " + err.Error(), Fix: removeFirst})
	case err != nil:
		s.Items = append(s.Items, Item{Level: Note, Object: from.String(), Message: "it is not carried over: " + err.Error()})
	}
}

func (s *Settings) checkForeign(from Controller, name, value string) {
	setting, isKnown := fluxflags.Find(fluxflags.Foreign(), name)
	if !isKnown {
		s.Items = append(s.Items, Item{Level: Note, Object: from.String(), Message: "--" + name + " is not carried over: Flux 2.9 has no such flag"})
	} else if err := setting.Check(value); err != nil {
		s.Items = append(s.Items, Item{Level: Blocker, Object: from.String(), Message: "--" + err.Error(), Fix: removeFirst})
	}
}

// setOnce is for a flag that the shards of one controller could disagree on.
func (s *Settings) setOnce(from Controller, name, value string) {
	if earlier := s.Get(name); earlier != "" && earlier != value {
		s.Items = append(s.Items, disagreement(from, name, value, earlier))
	} else if value != "" {
		s.Flags[name] = []string{value}
	}
}

// carryAgreed carries a flag that all controllers must have alike, since to have it confines tenants and to lack it frees them.
func (s *Settings) carryAgreed(controllers []Controller, name, ownName string) {
	for _, controller := range controllers {
		if value := controller.flag(name); value != "" && s.Flags[ownName] == nil {
			s.Flags[ownName] = []string{value}
		}
	}
	for _, controller := range controllers {
		if value := controller.flag(name); value != s.Get(ownName) {
			s.Items = append(s.Items, disagreement(controller, name, value, s.Get(ownName)))
		}
	}
}

func disagreement(controller Controller, name, own, other string) Item {
	return Item{
		Level: Blocker, Object: controller.String(), Message: fmt.Sprintf("--%s is %q here and %q in another controller, and Sluice has one for all objects", name, own, other),
		Fix: "give the controllers the same value first",
	}
}

// carrySelector keeps a selector that all controllers have. Shards become one Sluice.
func (s *Settings) carrySelector(controllers []Controller) {
	selectors := map[string]bool{}
	for _, controller := range controllers {
		selectors[controller.flag(selectorFlag)] = true
	}
	for _, controller := range controllers {
		switch selector := controller.flag(selectorFlag); {
		case selector == "":
		case len(selectors) == 1:
			s.Flags[selectorFlag] = []string{selector}
		default:
			s.Items = append(s.Items, Item{Level: Note, Object: controller.String(), Message: "--" + selectorFlag + " is not carried over: one Sluice takes the objects of all shards, and those of none"})
		}
	}
}

// qualified gives a Service's short name its namespace, since Sluice runs in another.
func qualified(address, namespace string) string {
	parsed, err := url.Parse(address)
	if err != nil || strings.Contains(parsed.Hostname(), ".") {
		return address
	}
	parsed.Host = parsed.Hostname() + "." + namespace + ".svc" + strings.TrimPrefix(parsed.Host, parsed.Hostname())
	return parsed.String()
}
