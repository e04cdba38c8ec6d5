package preflight

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

// controllersOf takes a Deployment's name and its arguments, with spaces between, for each controller.
func controllersOf(commands ...string) (controllers []Controller) {
	for _, command := range commands {
		words := strings.Fields(command)
		kind, _, _ := strings.Cut(words[0], "-controller")
		controllers = append(controllers, Controller{Role: kind + "-controller", Namespace: "gitops", Name: words[0], Replicas: 1, Selector: "app=" + words[0], Flags: parseFlags(words[1:])})
	}
	return controllers
}

func TestTranslate(t *testing.T) {
	const identities = "--feature-gates=ObjectLevelWorkloadIdentity=true"
	for name, test := range map[string]struct {
		controllers []string
		keepsHelm   bool
		args        string
		items       []string
	}{
		"Flux's own manifests": {
			controllers: []string{"source-controller --watch-all-namespaces=true --log-level=info --log-encoding=json --enable-leader-election --storage-path=/data --storage-adv-addr=x",
				"kustomize-controller --events-addr=http://notification-controller:80/ --enable-leader-election"},
			args: "--helm --events-addr=http://notification-controller.gitops.svc:80/",
		},
		"the tenancy lockdown": {
			controllers: []string{"kustomize-controller --no-cross-namespace-refs=true --no-remote-bases --default-service-account default", "helm-controller --default-service-account=default", "source-controller"},
			args:        "--helm --default-service-account=default --no-cross-namespace-refs --no-remote-bases",
		},
		"a lockdown of one controller": {
			controllers: []string{"helm-controller", "kustomize-controller --default-service-account=default"},
			args:        "--helm --default-service-account=default",
			items:       []string{`blocker helm-controller --default-service-account is "" here and "default"`},
		},
		"which is no matter for a controller that stays": {
			controllers: []string{"helm-controller --insecure-kubeconfig-exec", "kustomize-controller --default-service-account=default"}, keepsHelm: true,
			args: "--default-service-account=default",
		},
		"source-controller's default account is an identity": {
			controllers: []string{"source-controller --default-service-account=reader " + identities, "kustomize-controller"},
			args:        "--helm " + identities + " --default-source-service-account=reader",
		},
		"and it may have none": {
			controllers: []string{"source-controller", "kustomize-controller --default-service-account=default " + identities},
			args:        "--helm " + identities + " --default-service-account=default --default-source-service-account=",
		},
		"gates": {
			controllers: []string{"helm-controller --feature-gates=OOMWatch=true,UseHelm3Defaults=true --feature-gates=AllowDNSLookups=true", "source-controller --feature-gates=OptimizedGitClones=true"},
			args:        "--helm --feature-gates=UseHelm3Defaults=true",
			items:       []string{"blocker helm-controller the feature gate AllowDNSLookups=true is refused", `note source-controller it is not carried over: unknown feature gate "OptimizedGitClones"`},
		},
		"refused and unknown flags": {
			controllers: []string{"kustomize-controller --insecure-kubeconfig-tls=false --watch-all-namespaces=false --old"},
			args:        "--helm",
			items:       []string{"note kustomize-controller --old is not carried over", "blocker kustomize-controller --watch-all-namespaces=false is refused"},
		},
		"one selector": {controllers: []string{"source-controller --watch-label-selector=team=a", "kustomize-controller --watch-label-selector=team=a"}, args: "--helm --watch-label-selector=team=a"},
		"shards": {
			controllers: []string{"kustomize-controller --watch-label-selector=!shard", "kustomize-controller-a --watch-label-selector=shard=a"},
			args:        "--helm",
			items:       []string{"note kustomize-controller --watch-label-selector", "note kustomize-controller-a --watch-label-selector"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			settings := Translate(controllersOf(test.controllers...), Scope{Helm: !test.keepsHelm})
			require.Equal(t, test.args, strings.Join(settings.Args(), " "))
			require.Len(t, settings.Items, len(test.items), "%v", settings.Items)
			for i, item := range settings.Items {
				require.Contains(t, strings.Join([]string{string(item.Level), strings.TrimPrefix(item.Object, "Deployment/gitops/"), item.Message}, " "), test.items[i])
			}
		})
	}
}

func TestControllerOf(t *testing.T) {
	parse := func(container string) Controller {
		var deployment appsv1.Deployment
		require.NoError(t, yaml.UnmarshalStrict([]byte("{metadata: {namespace: gitops, name: shard}, spec: {template: {spec: {containers: [{name: proxy}, "+container+"]}}}}"), &deployment))
		return controllerOf(&deployment)
	}
	found := parse(`{image: "mirror.example.com:5000/kustomize-controller:v1.9.4@sha256:00", args: ["--events-addr=http://events.$(RUNTIME_NAMESPACE).svc/"], env: [{name: RUNTIME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}, {name: HTTPS_PROXY, value: secret}], volumeMounts: [{mountPath: /tmp}, {mountPath: /etc/ssl}]}`)
	require.Equal(t, kustomizeRole, found.Role)
	require.Equal(t, "http://events.gitops.svc/", found.flag(eventsFlag))
	require.Equal(t, []string{"the variable HTTPS_PROXY", "the volume at /etc/ssl"}, found.Extras)
	require.Empty(t, parse("{image: example.com/another/helm-controller}").Role, "another project's")
}
