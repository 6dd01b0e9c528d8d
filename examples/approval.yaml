# Needs the Box of box.yaml.
# Nothing runs until someone adds spec.decision: `boxwright approval approve clear-cache` does.
apiVersion: boxwright.dev/v1alpha1
kind: Approval
metadata:
  name: clear-cache
spec:
  boxRef: {name: hello}
  command: [rm, -rfv, /var/cache/app]
  message: Clear the cache?
  context: {why: the disk is full}
  expiresAfter: 30m
