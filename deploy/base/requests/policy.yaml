# The annotation by.sluice.gitops/NAME says who has set sluice.gitops/NAME. Its lines are the user, the object's
# UID, the value that the user has added, and a reason. A new object has a new UID, so it needs no check.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sluice-requesters
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [kustomize.toolkit.fluxcd.io], apiVersions: ["*"], resources: [kustomizations], operations: [UPDATE]}
      - {apiGroups: [helm.toolkit.fluxcd.io], apiVersions: ["*"], resources: [helmreleases], operations: [UPDATE]}
      - {apiGroups: [sluice.gitops], apiVersions: ["*"], resources: [fleets], operations: [UPDATE]}
  variables:
    - {name: now, expression: "object.metadata.?annotations.orValue({})"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - name: ofOthers
      expression: |
        variables.now.filter(key, key.startsWith("by.sluice.gitops/") && variables.now[key].split("\n")[0] != request.userInfo.username)
  validations:
    - expression: |
        variables.ofOthers.all(key, key in variables.before && variables.before[key] == variables.now[key])
      message: an annotation by.sluice.gitops/… may only be set to your own name
      reason: Forbidden
    # Otherwise anyone could repeat a request whose requester is still there.
    - expression: |
        variables.ofOthers.all(key, variables.now[key].split("\n").size() < 4 ||
          variables.now[key].split("\n")[2].split(",").all(value,
            !variables.now[?key.substring(3)].orValue("").contains(value) || variables.before[?key.substring(3)].orValue("").contains(value)))
      message: this would repeat a request in another's name; also remove its annotation by.sluice.gitops/…
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sluice-requesters
spec:
  policyName: sluice-requesters
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sluice-approvers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [sluice.gitops], apiVersions: ["*"], resources: [changepolicies/status], operations: [UPDATE]}
  validations:
    - expression: |
        object.?status.?approvals.orValue([]).all(approval,
          approval.user == request.userInfo.username || approval in oldObject.?status.?approvals.orValue([]))
      message: an approval may only be given in your own name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sluice-approvers
spec:
  policyName: sluice-approvers
  validationActions: [Deny]
