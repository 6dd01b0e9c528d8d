# The gateway believes what a Ticket or an ApiKey says, so these two policies are what makes it safe to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-ticket
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [tickets]
        operations: [CREATE, UPDATE]
  validations:
    - expression: >-
        object.spec.user.username == request.userInfo.username
        && object.spec.user.?uid.orValue('') == request.userInfo.?uid.orValue('')
        && object.spec.user.?groups.orValue([]) == request.userInfo.?groups.orValue([])
        && object.spec.user.?extra.orValue({}) == request.userInfo.?extra.orValue({})
      reason: Forbidden
      message: a Ticket must name its own creator, exactly as a SelfSubjectReview does
    # Everyone may create these, so they must be small and easy to remove.
    - expression: >-
        size(object.metadata.name) == 64 && !has(object.metadata.finalizers) && !has(object.metadata.annotations)
        && !has(object.metadata.labels) && !has(object.metadata.ownerReferences)
      reason: Forbidden
      message: a Ticket's metadata is its name, a SHA-256 in hex, and nothing else
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-ticket
spec:
  policyName: boxwright-ticket
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-api-key
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [apikeys]
        operations: [CREATE]
  variables:
    - name: account
      expression: object.spec.serviceAccountName
  validations:
    - expression: >-
        authorizer.group('').resource('serviceaccounts').subresource('token')
        .namespace(request.namespace).name(variables.account).check('create').allowed()
        || authorizer.group('').resource('serviceaccounts')
        .namespace(request.namespace).name(variables.account).check('impersonate').allowed()
      reason: Forbidden
      messageExpression: >-
        'a key for the ServiceAccount ' + variables.account + ' takes the right to impersonate it or to create its tokens'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-api-key
spec:
  policyName: boxwright-api-key
  validationActions: [Deny]
---
# Every user may find the gateway and get a ticket, which gives no right that the user lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: boxwright-sign-in
  namespace: boxwright-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [boxwright-gateway]
    verbs: [get]
  - apiGroups: [boxwright.dev]
    resources: [tickets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: boxwright-sign-in
  namespace: boxwright-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: boxwright-sign-in}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
