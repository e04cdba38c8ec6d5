package main

import (
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// home is the namespace of the source and the Kustomizations.
const home = "flux-system"

func appName(i int) string { return fmt.Sprintf("app-%04d", i) }

// fleet returns n overlays, each with three patches, over one base of five objects, and a Kustomization for each in cluster/.
func fleet(n int) treegen.Tree {
	tree := treegen.Tree{
		"base/kustomization.yaml": "resources: [account.yaml, config.yaml, deployment.yaml, service.yaml, policy.yaml]\n",
		"base/account.yaml":       account("web"),
		"base/config.yaml":        configMap("web", "first"),
		"base/deployment.yaml":    deployment("web"),
		"base/service.yaml":       service("web"),
		"base/policy.yaml":        policy("web"),
	}
	for i := range n {
		tree[overlayFile(i)] = overlay(i, 2)
		tree["cluster/"+appName(i)+".yaml"] = kustomization(appName(i), "overlays/"+appName(i), "")
	}
	return tree
}

func overlayFile(i int) string { return "overlays/" + appName(i) + "/kustomization.yaml" }

func overlay(i, replicas int) string {
	return fmt.Sprintf(`resources: [../../base]
patches:
  - target: {kind: Deployment, name: web}
    patch: |
      - {op: replace, path: /spec/replicas, value: %d}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: {template: {spec: {containers: [{name: web, env: [{name: APP, value: %[2]s}]}]}}}
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: web}
      data: {app: %[2]s}
`, replicas, appName(i))
}

// kustomization returns one whose target namespace has its name.
func kustomization(name, path, dependsOn string) string {
	if dependsOn != "" {
		dependsOn = "{name: " + dependsOn + "}"
	}
	return fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  interval: 1h
  retryInterval: 1m
  prune: true
  path: ./%[3]s
  targetNamespace: %[1]s
  sourceRef: {kind: GitRepository, name: flux-system}
  dependsOn: [%[4]s]
`, name, home, path, dependsOn)
}

func account(name string) string {
	return "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: " + name + "\n"
}

func policy(name string) string {
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %[1]s}, spec: {podSelector: {matchLabels: {app: %[1]s}}}}\n", name)
}

func configMap(name, text string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  text: %s\n", name, text)
}

func deployment(name string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  labels: {app: %[1]s}
spec:
  replicas: 1
  selector:
    matchLabels: {app: %[1]s}
  template:
    metadata:
      labels: {app: %[1]s}
    spec:
      serviceAccountName: %[1]s
      containers:
        - name: web
          image: example.com/web:1.0
          envFrom:
            - configMapRef: {name: %[1]s}
`, name)
}

// service is headless, since the test cluster has few addresses to give.
func service(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata:\n  name: %[1]s\nspec:\n  clusterIP: None\n  selector: {app: %[1]s}\n  ports: [{port: 80}]\n", name)
}

// large returns one kustomization of so many objects, with a prefix, a namespace and ten patches.
func large(objects int) treegen.Tree {
	tree := treegen.Tree{}
	var root strings.Builder
	root.WriteString("namePrefix: shop-\nnamespace: shop\nresources:\n")
	for i := range objects / 4 {
		name := appName(i)
		tree[name+".yaml"] = strings.Join([]string{account(name), configMap(name, "first"), deployment(name), service(name)}, "---\n")
		fmt.Fprintf(&root, "  - %s.yaml\n", name)
	}
	root.WriteString("patches:\n")
	for i := range 5 { // half of the patches go to one object, and half to every one of a kind
		fmt.Fprintf(&root, "  - patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: 3}}'\n", appName(i))
		kind := []string{"Deployment", "Service", "ConfigMap"}[i%3]
		fmt.Fprintf(&root, "  - target: {kind: %s}\n    patch: '[{\"op\": \"add\", \"path\": \"/metadata/annotations/note-%d\", \"value\": \"patched\"}]'\n", kind, i)
	}
	tree["kustomization.yaml"] = root.String()
	return tree
}
