# NATS from a static nats-server in the context, for where its own image cannot be pulled. make image builds it.
FROM scratch
COPY nats-server /nats-server
ENTRYPOINT ["/nats-server"]
