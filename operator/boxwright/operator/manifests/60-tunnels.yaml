# A Tunnel is a way into a box, so it takes the same right as running a command there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: boxwright-tunnel
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [boxwright.dev]
        apiVersions: ["*"]
        resources: [tunnels]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: >-
        authorizer.group('boxwright.dev').resource('boxes').subresource('exec')
        .namespace(request.namespace).name(object.spec.boxRef.name).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        'a Tunnel to the box ' + string(object.spec.boxRef.name) + ' needs the verb "create" on its boxes/exec'
    - expression: >-
        !has(object.spec.service)
        || authorizer.group('').resource('services').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: spec.service needs the verb "create" on services
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: boxwright-tunnel
spec:
  policyName: boxwright-tunnel
  validationActions: [Deny]
