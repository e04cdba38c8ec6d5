# Copy this into .gitlab-ci.yml, and name a release. For the comment, set the masked
# variable SLUICE_FORGE_TOKEN to a project access token with the scope api.
sluice:
  image: debian:stable-slim
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    SLUICE_VERSION: v1.0.0
    SLUICE_ARGS: --reconciler flux
  script:
    - apt-get update -qq && apt-get install -qq --yes --no-install-recommends ca-certificates curl git jq openssl
    - curl --fail --silent --show-error --output /tmp/install.sh "https://raw.githubusercontent.com/sluice-gitops/sluice/$SLUICE_VERSION/deploy/ci/install.sh"
    - bash /tmp/install.sh "$SLUICE_VERSION" /opt/sluice
    - PATH=/opt/sluice:$PATH SLUICE_REF=$CI_MERGE_REQUEST_DIFF_BASE_SHA bash /opt/sluice/ci/review.sh gitlab
  artifacts:
    when: always
    reports: {codequality: sluice-code-quality.json}
