# These join Kubernetes' own view, edit and admin roles, and can also be bound by themselves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [boxwright.dev]
    resources: [boxes, snapshots, volumes, images, registrylogins, tunnels, webhooks, approvals]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: boxwright-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [boxwright.dev]
    resources: [boxes, snapshots, volumes, images, registrylogins, tunnels, webhooks, approvals, apikeys]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [boxwright.dev]
    resources: [boxes/exec, snapshots/restore]
    verbs: [create]
  - apiGroups: [boxwright.dev]
    resources: [volumes/files]
    verbs: [get, update]
---
# A box that exists may hold data, so changing what runs in it takes the same right as running a command there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-exec
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [boxes]
        operations: [UPDATE]
  variables:
    # Names the harmless fields rather than the others, so that a new field is guarded from the start.
    - name: harmless
      expression: "['state', 'size', 'resources', 'restartToken', 'reloadToken', 'nodeSelector', 'tolerations']"
    - name: changed
      expression: >-
        (object.spec.filter(field, !(field in oldObject.spec) || object.spec[field] != oldObject.spec[field])
        + oldObject.spec.filter(field, !(field in object.spec))).filter(field, !(field in variables.harmless))
  validations:
    - expression: >-
        size(variables.changed) == 0 || authorizer.group('boxwright.dev').resource('boxes').subresource('exec')
        .namespace(request.namespace).name(request.name).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        'changing spec.' + string(variables.changed[0]) + ' decides what runs in the box, which needs the verb "create" on boxes/exec'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-exec
spec:
  policyName: boxwright-exec
  validationActions: [Deny]
---
# A Secret made through E2B's API may go to any host, so to send it somewhere is to read it. The gateway checks its callers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-named-secrets
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [boxes]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: has-secrets
      expression: object.?spec.?secrets.hasValue() && request.userInfo.username != 'boxwright:caller'
  validations:
    - expression: >-
        object.spec.secrets.all(entry, !entry.secretKeyRef.name.startsWith('boxwright-named-')
        || oldObject != null && oldObject.spec.?secrets.orValue([]).exists(old, old == entry)
        || authorizer.group('').resource('secrets').namespace(request.namespace).name(entry.secretKeyRef.name)
        .check('get').allowed())
      reason: Forbidden
      message: using a Secret whose name starts with boxwright-named- needs the verb "get" on it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-named-secrets
spec:
  policyName: boxwright-named-secrets
  validationActions: [Deny]
---
# A build runs its Dockerfile in a new box, so asking for one takes the right to make one. The gateway checks its callers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-builds
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [images]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: changes-a-build
      expression: object.?spec.?build.hasValue() && (oldObject == null || oldObject.spec.?build != object.spec.?build)
  validations:
    - expression: >-
        authorizer.group('boxwright.dev').resource('boxes').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: spec.build runs code in a new box, which needs the verb "create" on boxes
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-builds
spec:
  policyName: boxwright-builds
  validationActions: [Deny]
