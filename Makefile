KUBERNETES_VERSION := 1.34.3
ETCD_VERSION := 3.4.16
GOLANGCI_LINT_VERSION := 2.12.2
COMPOSE_VERSION := 5.5.1
KUSTOMIZE_VERSION := 5.8.1
# What the tests of sources, charts and secrets run. MinIO has two spellings of one release.
FLUX_VERSION := 2.8.8
HELM_VERSION := 4.2.0
COSIGN_VERSION := 3.0.4
AGE_VERSION := 1.3.1
VAULT_VERSION := 1.21.4
MINIO_VERSION := 2025.01.20.14.49.07
MINIO_RELEASE := RELEASE.2025-01-20T14-49-07Z
CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.21.0
# setup-envtest has its own bundles of kube-apiserver and etcd, for fewer releases.
SETUP_ENVTEST_VERSION := 0.25.3
ENVTEST_BUNDLE := 1.34.1

# A folder's name holds its versions, so a new pin installs afresh.
TOOLS := $(CURDIR)/.tools
CONTROL_PLANE := .tools/kubernetes-$(KUBERNETES_VERSION)-etcd-$(ETCD_VERSION)
LINTER := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)
COMPOSE := .tools/docker-compose-$(COMPOSE_VERSION)
PROMTOOL := .tools/promtool
KUSTOMIZE := .tools/kustomize-$(KUSTOMIZE_VERSION)
PROGRAMS := .tools/helm-$(HELM_VERSION)-flux-$(FLUX_VERSION)-cosign-$(COSIGN_VERSION)-age-$(AGE_VERSION)-minio-$(MINIO_VERSION)-vault-$(VAULT_VERSION)
IMAGE_CONTEXT := .tools/image
COVER := $(TOOLS)/cover
MICROMAMBA := $(shell command -v micromamba)
CONDA_INSTALL := $(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge --prefix

export KUBEBUILDER_ASSETS := $(CURDIR)/$(CONTROL_PLANE)/bin
# The linter's cache holds absolute paths. Shared with another checkout, it would
# report that checkout's files, which no exclusion by path matches.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache
export CONTAINERS_CONF := $(CURDIR)/test/e2e/testdata/containers.conf
export PATH := $(CURDIR)/$(PROGRAMS)/bin:$(CURDIR)/$(COMPOSE)/bin:$(PATH):$(CURDIR)/$(PROMTOOL)/bin

.PHONY: help build test cover image test-image test-flux test-containers test-volumes bench demo generate lint tools browser script-tools podman

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/sluice
	go build -o bin/sluice ./cmd/sluice

# The end-to-end suite is the longest, and mostly waits. So it starts first, and does not count as taking a core.
test: $(CONTROL_PLANE)/installed $(PROGRAMS)/installed $(COMPOSE)/installed $(PROMTOOL)/installed browser script-tools ## Run all tests; TESTFLAGS=-race adds flags
	go test -timeout 60m -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) $(TESTFLAGS) ./test/e2e ./...

cover: $(CONTROL_PLANE)/installed $(PROGRAMS)/installed $(COMPOSE)/installed $(PROMTOOL)/installed browser script-tools ## Run all tests, and print coverage by package, the binary's included
	rm -rf $(COVER) && mkdir -p $(COVER)
	SLUICE_COVER_DIR="$(COVER)" go test -timeout 30m -cover -coverpkg=./... $(TESTFLAGS) ./... -args -test.gocoverdir="$(COVER)" > $(COVER).log \
		|| { cat $(COVER).log; exit 1; }
	@# A package without statements shares a line with the next, so the fields are counted from the end.
	@go tool covdata percent -i="$(COVER)" | awk '{ printf "%s %s\n", $$(NF-4), $$(NF-2) }' | sed 's|github.com/sluice-gitops/sluice/||' \
		| awk '!/^test\// { printf "%-44s %s\n", $$1, $$2 }'
	@go tool covdata textfmt -i="$(COVER)" -o $(COVER).out && echo "By line: go tool cover -html $(COVER).out"

image: podman ## Build the images sluice:dev and sluice-nats:dev with podman, from static binaries; pulls nothing
	rm -rf $(IMAGE_CONTEXT) && mkdir -p $(IMAGE_CONTEXT)/deploy && cp -R deploy/image $(IMAGE_CONTEXT)/deploy/
	CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=true -ldflags='-s -w' -o $(IMAGE_CONTEXT)/linux/$$(go env GOARCH)/sluice ./cmd/sluice
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags='-s -w' -o $(IMAGE_CONTEXT)/nats-server github.com/nats-io/nats-server/v2
	podman build --quiet --pull=never --platform linux/$$(go env GOARCH) --file deploy/Dockerfile --build-arg FROM=binary --tag sluice:dev $(IMAGE_CONTEXT)
	podman build --quiet --pull=never --file deploy/nats/Dockerfile --tag sluice-nats:dev $(IMAGE_CONTEXT)

test-image: image $(CONTROL_PLANE)/installed ## Reconcile with those images, run as the overlays run them; needs Linux and root
	go test -timeout 20m -tags image $(TESTFLAGS) ./test/e2e -run TestImage

test-flux: $(CONTROL_PLANE)/installed $(PROGRAMS)/installed ## Move from Flux's controllers in FLUX_DIR to Sluice, and back
	go test -timeout 20m -tags flux $(TESTFLAGS) ./test/e2e -run TestRealFlux -flux '$(FLUX_DIR)'

test-containers: $(PROGRAMS)/installed browser ## Run the end-to-end suite on k3s and NATS in containers; needs Docker
	go test -timeout 40m -tags containers $(TESTFLAGS) ./test/e2e

test-volumes: ## Run the tests of a data folder on a full volume; needs Linux, with user namespaces
	go test -tags volumes -exec 'unshare --map-root-user --mount' $(TESTFLAGS) ./internal/history/retention -run Volume

bench: $(CONTROL_PLANE)/installed $(PROGRAMS)/installed $(KUSTOMIZE)/installed ## Compare with Flux's controllers in FLUX_DIR, and other peers; needs Linux
	PATH="$(CURDIR)/$(KUSTOMIZE)/bin:$$PATH" go run ./test/bench -flux '$(FLUX_DIR)' $(BENCHFLAGS)

demo: $(CONTROL_PLANE)/installed ## Show a commit arriving in a local cluster
	@go run ./test/demo

generate: ## Write the deep copies, the CRDs and their JSON schemas from api/ and Flux's types, and the overlay's NATS users
	$(CONTROLLER_GEN) object paths=./api/...
	$(CONTROLLER_GEN) crd paths=./api paths=github.com/fluxcd/source-controller/api/v1 output:stdout \
		| go -C deploy run ./internal/writecrds
	@# Apart, since the Fleet's template would bring Flux's Kustomization in beside ours.
	$(CONTROLLER_GEN) crd paths=./api/fleet paths=./api/changepolicy output:stdout | go -C deploy run ./internal/writecrds
	$(CONTROLLER_GEN) crd:maxDescLen=0 output:dir=internal/schema/flux paths=github.com/fluxcd/notification-controller/api/... \
		paths=github.com/fluxcd/image-reflector-controller/api/... paths=github.com/fluxcd/image-automation-controller/api/... \
		paths=github.com/fluxcd/source-watcher/api/v2/...
	cp deploy/nats/permissions.conf deploy/scaled/nats/

lint: $(LINTER)/installed ## Run the linters, which also enforce the import boundaries
	$(LINTER)/bin/golangci-lint run
	$(LINTER)/bin/golangci-lint run --build-tags containers,volumes,image,flux ./test/kit/controlplane ./test/e2e ./internal/history/retention

tools: $(CONTROL_PLANE)/installed $(PROGRAMS)/installed $(COMPOSE)/installed $(LINTER)/installed ## Install the programs for test and lint into .tools/

# conda-forge has no Chromium, so it comes from the system.
browser:
ifeq ($(shell command -v chromium || command -v chromium-browser || command -v google-chrome)$(wildcard /Applications/*Chrom*.app),)
	@test "$$(id -u)" = 0 || { echo "the tests of the web page need Chromium or Chrome: install one" >&2; exit 1; }
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core >/dev/null
endif

podman:
ifeq ($(shell command -v podman),)
	@test "$$(id -u)" = 0 || { echo "the image needs podman: install it" >&2; exit 1; }
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends podman runc >/dev/null
endif

# What the scripts in deploy/ci call.
script-tools:
	@for program in curl jq openssl; do command -v $$program >/dev/null && continue; \
		test "$$(id -u)" = 0 || { echo "the tests of deploy/ci need $$program: install it" >&2; exit 1; }; \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $$program >/dev/null || exit 1; done

$(CONTROL_PLANE)/installed:
	rm -rf $(@D)
ifdef MICROMAMBA
	$(CONDA_INSTALL) "$(CURDIR)/$(@D)" kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd=$(ETCD_VERSION)
else
	mkdir -p $(@D)
	bundle=$$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v$(SETUP_ENVTEST_VERSION) \
		use $(ENVTEST_BUNDLE) --bin-dir "$(TOOLS)/envtest" --print path) && ln -s "$$bundle" $(@D)/bin
endif
	touch $@

$(PROGRAMS)/installed:
	rm -rf $(@D)
ifdef MICROMAMBA
	$(CONDA_INSTALL) "$(CURDIR)/$(@D)" kubernetes-helm=$(HELM_VERSION) flux=$(FLUX_VERSION) cosign=$(COSIGN_VERSION) age=$(AGE_VERSION) minio-server=$(MINIO_VERSION) vault=$(VAULT_VERSION)
else
	export GOBIN="$(CURDIR)/$(@D)/bin" \
		&& go install github.com/sigstore/cosign/v3/cmd/cosign@v$(COSIGN_VERSION) \
		&& go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION) \
		&& go install filippo.io/age/cmd/...@v$(AGE_VERSION) \
		&& go install github.com/minio/minio@$(MINIO_RELEASE)
	@# The flux command embeds generated manifests, so go install cannot build it.
	curl --fail --silent --show-error --location \
		https://github.com/fluxcd/flux2/releases/download/v$(FLUX_VERSION)/flux_$(FLUX_VERSION)_$$(go env GOOS)_$$(go env GOARCH).tar.gz \
		| tar -xz -C $(@D)/bin flux
	curl --fail --silent --show-error --location --output $(@D)/vault.zip \
		https://releases.hashicorp.com/vault/$(VAULT_VERSION)/vault_$(VAULT_VERSION)_$$(go env GOOS)_$$(go env GOARCH).zip
	unzip -q $(@D)/vault.zip vault -d $(@D)/bin && rm $(@D)/vault.zip
endif
	touch $@

$(COMPOSE)/installed:
	rm -rf $(@D)
ifdef MICROMAMBA
	$(CONDA_INSTALL) "$(CURDIR)/$(@D)" docker-compose=$(COMPOSE_VERSION)
else
	curl --fail --silent --show-error --location --create-dirs --output $(@D)/bin/docker-compose \
		https://github.com/docker/compose/releases/download/v$(COMPOSE_VERSION)/docker-compose-$$(go env GOOS)-$$(uname -m | sed s/arm64/aarch64/)
	chmod +x $(@D)/bin/docker-compose
endif
	touch $@

# conda-forge's Prometheus has no promtool. Debian's package would also start a server, so only that file is unpacked.
$(PROMTOOL)/installed:
	rm -rf $(@D) && mkdir -p $(@D)
ifeq ($(shell command -v promtool),)
	@test "$$(id -u)" = 0 || { echo "the tests of the alert rules need promtool: install it" >&2; exit 1; }
	apt-get update -qq && cd $(@D) && package=$$(apt-cache pkgnames promtool | grep -x promtool || echo prometheus) && apt-get download -qq $$package \
		&& dpkg-deb --fsys-tarfile *.deb | tar -x --strip-components=2 ./usr/bin/promtool && rm *.deb
endif
	touch $@

$(KUSTOMIZE)/installed:
	rm -rf $(@D)
ifdef MICROMAMBA
	$(CONDA_INSTALL) "$(CURDIR)/$(@D)" kustomize=$(KUSTOMIZE_VERSION)
else
	GOBIN="$(CURDIR)/$(@D)/bin" go install sigs.k8s.io/kustomize/kustomize/v5@v$(KUSTOMIZE_VERSION)
endif
	touch $@

$(LINTER)/installed:
	rm -rf $(@D)
ifdef MICROMAMBA
	$(CONDA_INSTALL) "$(CURDIR)/$(@D)" golangci-lint=$(GOLANGCI_LINT_VERSION)
else
	GOBIN="$(CURDIR)/$(@D)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
endif
	touch $@
