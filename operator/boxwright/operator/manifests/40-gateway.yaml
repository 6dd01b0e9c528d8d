# The gateway reads as itself. It has no right to users' Secrets, and cannot impersonate any real user.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: boxwright-gateway
  namespace: boxwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-gateway
rules:
  - apiGroups: [boxwright.dev]
    resources: [boxes, snapshots, volumes, images, registrylogins, tunnels, approvals, apikeys]
    verbs: [get, list, watch]
  # To say that it cannot listen on a published port.
  - apiGroups: [boxwright.dev]
    resources: [tunnels/status]
    verbs: [patch]
  # It runs what has been approved.
  - apiGroups: [boxwright.dev]
    resources: [approvals/status]
    verbs: [patch]
  # To report on the builds that it drives.
  - apiGroups: [boxwright.dev]
    resources: [images/status]
    verbs: [patch]
  # To see that a key's account still exists.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  # The list of a namespace's named secrets, which has none of their values.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [boxwright-named-secrets]
    verbs: [get]
  # To choose one for a loaded image.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # It writes as a stand-in for the caller, once RBAC has said that the caller may.
  - apiGroups: [""]
    resources: [users]
    resourceNames: ["boxwright:caller"]
    verbs: [impersonate]
  - apiGroups: [""]
    resources: [groups]
    resourceNames: ["boxwright:may-exec", "boxwright:may-restore"]
    verbs: [impersonate]
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/boxwright.dev/caller]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: boxwright-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: boxwright-gateway}
subjects:
  - {kind: ServiceAccount, name: boxwright-gateway, namespace: boxwright-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: boxwright-gateway
  namespace: boxwright-system
rules:
  - apiGroups: [boxwright.dev]
    resources: [tickets]
    verbs: [get, list, delete]
  # The nodes' addresses.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [boxwright-broker-ca]
    verbs: [get]
  # The key that signs tunnels' links.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [boxwright-tunnel-links]
    verbs: [get]
  # Its own address, for clients. An apply that creates the object counts as both verbs.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [boxwright-gateway]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: boxwright-gateway
  namespace: boxwright-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: boxwright-gateway}
subjects:
  - {kind: ServiceAccount, name: boxwright-gateway, namespace: boxwright-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-caller
rules:
  - apiGroups: [boxwright.dev]
    resources: [boxes, snapshots, volumes, images, registrylogins, tunnels, approvals]
    verbs: [create, patch, delete]
  # Registry passwords, named secrets and what a box is given inline, and by the policy below nothing else.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [boxwright-named-secrets]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: boxwright-caller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: boxwright-caller}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "boxwright:caller"}
---
# The stand-in is in each of these groups only if the caller has the right, so admission policies judge it as they would the caller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-caller-exec
rules:
  - apiGroups: [boxwright.dev]
    resources: [boxes/exec]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: boxwright-caller-exec
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: boxwright-caller-exec}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "boxwright:may-exec"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-caller-restore
rules:
  - apiGroups: [boxwright.dev]
    resources: [snapshots/restore]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: boxwright-caller-restore
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: boxwright-caller-restore}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "boxwright:may-restore"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-caller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [secrets]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: by-the-gateway
      expression: request.userInfo.username == 'boxwright:caller'
  validations:
    - expression: >-
        request.operation != 'CREATE'
        || object.type == 'kubernetes.io/basic-auth' && object.metadata.name.startsWith('boxwright-login-')
        || object.type in ['kubernetes.io/ssh-auth', 'Opaque'] && object.metadata.name.startsWith('boxwright-box-')
        || object.type == 'Opaque' && object.metadata.name.matches('^boxwright-(named|volume)-')
      reason: Forbidden
      message: the gateway may create no Secrets but those of registry logins and volumes, named ones and boxes' own
    - expression: request.operation != 'UPDATE' || oldObject.metadata.name.startsWith('boxwright-named-')
      reason: Forbidden
      message: the gateway may replace no Secrets but named ones
    # A deletion that has to wait for a finalizer answers with the Secret.
    - expression: >-
        request.operation != 'DELETE'
        || oldObject.metadata.name.matches('^boxwright-(box|named)-') && !has(oldObject.metadata.finalizers)
        && !has(request.options.orphanDependents)
        && (!has(request.options.propagationPolicy) || request.options.propagationPolicy == 'Background')
      reason: Forbidden
      message: the gateway may delete no Secrets but boxes' own and named ones, and only at once
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-caller
spec:
  policyName: boxwright-caller
  validationActions: [Deny]
