# For an agent that may ask, and run nothing by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-request
rules:
  - apiGroups: [boxwright.dev]
    resources: [approvals]
    verbs: [get, list, watch, create]
---
# Part of Kubernetes' admin role, and not of edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-approve
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [boxwright.dev]
    resources: [approvals]
    verbs: [get, list, watch, patch, update, approve]
  - apiGroups: [boxwright.dev]
    resources: [boxes/exec]
    verbs: [create]
---
# The gateway's stand-in is trusted with `approve` and with names, which the gateway has checked.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-approval
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [approvals]
        operations: [CREATE, UPDATE]
  variables:
    - name: user
      expression: request.userInfo.username
    - name: trusted
      expression: variables.user == 'boxwright:caller'
    - name: decides
      expression: oldObject != null && has(object.spec.decision) && !has(oldObject.spec.decision)
  validations:
    # Or one that is applied again, from Git or a backup, would run again.
    - expression: oldObject != null || !has(object.spec.decision)
      reason: Forbidden
      message: an Approval is created without a decision
    - expression: oldObject != null || variables.trusted || object.spec.?requestedBy.orValue(variables.user) == variables.user
      reason: Forbidden
      messageExpression: "'spec.requestedBy must be your own name, ' + string(variables.user)"
    - expression: >-
        !variables.decides || variables.trusted || authorizer.group('boxwright.dev').resource('approvals')
        .namespace(request.namespace).name(request.name).check('approve').allowed()
      reason: Forbidden
      message: deciding needs the verb "approve" on approvals
    - expression: >-
        !variables.decides || object.spec.decision.verdict != 'Approved'
        || authorizer.group('boxwright.dev').resource('boxes').subresource('exec')
        .namespace(request.namespace).name(object.spec.boxRef.name).check('create').allowed()
      reason: Forbidden
      message: approving runs it in the box, which needs the verb "create" on its boxes/exec
    - expression: "!variables.decides || variables.trusted || object.spec.decision.by == variables.user"
      reason: Forbidden
      messageExpression: "'spec.decision.by must be your own name, ' + string(variables.user)"
    - expression: "!variables.decides || object.spec.decision.uid == oldObject.metadata.uid"
      message: spec.decision.uid must be the metadata.uid of this Approval, which may have replaced the one that you read
    - expression: "!variables.decides || oldObject.?status.?phase.orValue('Pending') == 'Pending'"
      message: it is too late to decide, since the Approval has expired or failed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-approval
spec:
  policyName: boxwright-approval
  validationActions: [Deny]
