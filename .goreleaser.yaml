# The version comes from the Git tag, which go build stamps into the binary.
version: 2
project_name: sluice
builds:
  - main: ./cmd/sluice
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - files:
      - LICENSE
      - README.md
      - docs
      - {src: deploy/schemas, dst: schemas}
      - {src: deploy/ci/review.sh, dst: ci, strip_parent: true}
dockers_v2:
  - dockerfile: deploy/Dockerfile
    images: ['{{ envOrDefault "IMAGE" "sluice" }}']
    tags: ["v{{ .Version }}"]
    platforms: [linux/amd64, linux/arm64]
    build_args: {FROM: binary}
    extra_files: [deploy/image]
    sbom: true
    # A release pushes the image, so it needs a registry's name in $IMAGE.
    disable: '{{ and (not .IsSnapshot) (not (isEnvSet "IMAGE")) }}'
