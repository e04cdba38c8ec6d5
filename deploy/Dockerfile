# From the repository's root: docker build -f deploy/Dockerfile -t sluice:dev .
# With --build-arg FROM=binary it pulls nothing, and takes the static binary at linux/ARCH/sluice in the context.
ARG FROM=source

FROM --platform=$BUILDPLATFORM golang:1.26.8 AS source
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /sluice ./cmd/sluice

FROM scratch AS binary
ARG TARGETOS TARGETARCH
COPY $TARGETOS/$TARGETARCH/sluice /sluice

FROM $FROM AS chosen

# The binary has its own root certificates.
FROM scratch
COPY --from=chosen /sluice /usr/local/bin/sluice
# /tmp and the data folder. A tmpfs or a new volume takes its mode from here, and any user may run the image.
COPY --chmod=1777 deploy/image/ /
ENV PATH=/usr/local/bin
# A number, since the kubelet cannot check a name against runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/sluice"]
CMD ["serve", "--data-dir=/var/lib/sluice", "--listen=:9440"]
